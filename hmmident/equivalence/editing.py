"""New chains from old: states dropped, merged or put in another order."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.rational import RationalArray
from hmmident.equivalence.systems.measured import COMPUTED
from hmmident.models import HMM, IndexedHMM, TimeVaryingHMM
from hmmident.models.chain import Chain
from hmmident.models.keys import Labels


class Stage(NamedTuple):
    """One step: ``matrices`` as in a ``System``, or a generator; and an emission matrix, a list of laws or nothing."""

    matrices: Any
    emission: Any


@dataclass(frozen=True)
class Draft:
    """The arrays of a chain without values, open to change."""

    source: Chain
    initial: Array | None
    stages: tuple[Stage, ...]
    states: Labels

    @classmethod
    def of(cls, chain: Chain) -> "Draft":
        def array(block: Any) -> Array | None:
            return block and block.array(chain.field)

        stages = (
            Stage(array(step.joint or step.transition), [law.to_dict() for law in step.laws] or array(step.emission))
            for step in chain.steps
        )
        return cls(chain, array(chain.initial_block), tuple(stages), chain.state_labels)

    @property
    def field(self) -> Field:
        return self.source.field

    def _changed(self, kept: np.ndarray, initial: Array | None, stages: Any) -> "Draft":
        return replace(self, initial=initial, stages=tuple(stages), states=tuple(self.states[k] for k in kept))

    def redirected(self, kept: np.ndarray, shares: Array) -> "Draft":
        """Keep the states ``kept``; what entered state i now enters them in the ``shares[i]``."""
        stages = (
            Stage(None if matrices is None else matrices[..., kept, :] @ shares, _rows(emission, kept))
            for matrices, emission in self.stages
        )
        return self._changed(kept, None if self.initial is None else self.initial @ shares, stages)

    def pooled(self, kept: np.ndarray, weights: Array) -> "Draft | None":
        """For a chain whose every reachable row x is ``x[kept] @ weights``: let kept state k stand for that mixture.

        ``None`` if a mixture's symbol would tell something about its next state, which an emission matrix cannot say.
        """
        ((matrices, emission),), masses = self.stages, weights.sum(axis=1)
        mixtures, onward = weights / masses[:, None], matrices[..., kept] * masses
        initial = None if self.initial is None else self.initial[kept] * masses
        if emission is None:
            return self._changed(kept, initial, [Stage(mixtures @ onward, None)])
        laws = []
        for mixture in mixtures:
            members = np.flatnonzero(np.asarray(mixture != 0, dtype=bool))
            alike = self._alike(_rows(emission, members))
            if not alike and (self.source.continuous_time or not self._alike(onward[members])):
                return None
            if isinstance(emission, list):
                mixed = {
                    "family": "mixture",
                    "weights": self._entries(mixture[members]),
                    "components": _rows(emission, members),
                }
                laws.append(emission[members[0]] if alike else mixed)
        return self._changed(kept, initial, [Stage(mixtures @ onward, laws or mixtures @ emission)])

    def _alike(self, rows: Any) -> bool:
        if isinstance(rows, list):
            return all(row == rows[0] for row in rows)
        if self.field.exact:
            return bool(np.all(rows == rows[:1]))
        return bool((np.abs(rows - rows[0]) <= 16 * self.source.precision.coarser(COMPUTED).error(rows)).all())

    def _entries(self, array: Any, total: int = 1) -> Any:
        if array is None or isinstance(array, list | RationalArray):
            return array
        if self.field.exact:
            return np.frompyfunc(lambda entry: entry.to_expression(), 1, 1)(array)
        array = np.maximum(array, 0)
        if total:
            return array / (array.sum(axis=(0, 2))[:, None] if array.ndim == 3 else array.sum(axis=-1, keepdims=True))
        return array - np.diag(array.sum(axis=1))

    def build(self, states: Labels | None = None) -> Chain:
        """The chain, with the source's symbols, length and precision."""
        source = self.source
        options: dict[str, Any] = {"states": states, "symbols": source.symbols, "length": source.length}
        options["exact"] = source.exact or source.precision
        initial = "stationary" if self.initial is None else self._entries(self.initial)
        total = 0 if source.continuous_time else 1
        steps = [(self._entries(matrices, total), self._entries(emission)) for matrices, emission in self.stages]
        (matrices, emission), chain = steps[0], source
        if source.time_varying:
            chain = TimeVaryingHMM([{"transition": m, "emission": e} for m, e in steps], initial, **options)
        elif emission is None:
            chain = IndexedHMM(matrices, initial, **options)
        else:
            moves = {"rates" if source.continuous_time else "transition": matrices}
            chain = HMM(emission=emission, initial=initial, **moves, **options)
        bounds = {key: ends for key, ends in source.bounds.items() if key in chain.parameters}
        return chain._replaced(_bounds=bounds, _rounding=source._rounding)


def _rows(emission: Any, states: np.ndarray) -> Any:
    return emission and [emission[k] for k in states] if isinstance(emission, list | None) else emission[states]
