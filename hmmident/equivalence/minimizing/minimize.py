"""The smallest forms of a model."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hmmident.equivalence.comparing.compare import compare
from hmmident.equivalence.comparing.evidence import arithmetic_of, limited
from hmmident.equivalence.minimizing.reduction import Analysis, Fault, reduce_states
from hmmident.equivalence.minimizing.reporting import fault_lines, hidden_relation, how_sure, length_note, rounding_note
from hmmident.equivalence.systems.measured import precision_from
from hmmident.io import convert
from hmmident.models import Cohorts, Model
from hmmident.models.realization import Realization
from hmmident.results import Block, Result, count, result


@result
class Minimization(Result):
    """The order of a model's process, and the smallest hidden Markov model found for it."""

    order: int | None
    """The dimension of the minimal linear realization, below which no HMM can go; ``None`` if undecided."""
    size: int
    """The number of states of ``model``."""
    original_size: int
    model: Any
    """A true HMM of the same kind and process as the given one, from dropping and merging states."""
    faults: tuple[Fault, ...]
    arithmetic: str
    _original: Model
    _analyses: tuple[Analysis, ...]
    _tolerance: float | None
    _time_limit: float

    _derived: ClassVar = ("is_minimal",)

    @property
    def is_minimal(self) -> bool | None:
        """``True`` if no HMM of this process has fewer states than ``model``; ``None`` if that is not proved."""
        return self.size == self.order or None

    @cached_property
    def realization(self) -> Any:
        """The minimal linear realization, whose entries may be negative; ``None`` if the order is undecided.

        For cohorts it is a tuple; for steps, it realizes all times at once. With rates, it is that of ``I + Q/c``.
        """
        found = tuple(self._realization(analysis) for analysis in self._analyses)
        return found if isinstance(self.model, Cohorts) else found[0]

    def _realization(self, analysis: Analysis) -> Realization | None:
        with limited(analysis.field, self._time_limit, "Finding the minimal realization"):
            return Realization(analysis.system, *analysis.frame, analysis.linear.symbols) if analysis.order else None

    def verify(self) -> bool:
        """Whether ``model`` is equivalent to the given model, by a comparison whose evidence is rechecked."""
        comparison = compare(self._original, self.model, tolerance=self._tolerance, time_limit=self._time_limit)
        return comparison.equivalent is True and comparison.verify()

    def report(self) -> Iterator[Block]:
        states = count(self.size, "state")
        if self.size < self.original_size:
            yield f"Reduced from {self.original_size} states to an HMM with {self.size}."
        elif self.is_minimal:
            yield f"Minimal: no HMM of this process has fewer than these {states}."
        else:
            yield f"No way was found to drop or merge any of the {states}."
        yield from fault_lines(self.faults)
        if self.order is None:
            yield "The order is undecided at this precision, so a smaller model may exist."
            yield from hidden_relation(self._analyses[0])
        elif not self.is_minimal:
            yield (
                f"The order is {self.order}: a linear realization of that size exists, perhaps with negative entries. "
                f"Whether a true HMM with fewer than {states} exists is not decided here."
            )
        elif self.size < self.original_size:
            yield "That is the order of the process, so no HMM of it is smaller."
        yield from length_note(self._analyses[0])
        yield how_sure(self._analyses[0])
        yield from rounding_note(self._analyses[0])
        yield from self._original.notes


def minimize(model: Any, *, tolerance: float | None = None, time_limit: float = 10.0, rng: Any = None) -> Minimization:
    """Find the minimal linear realization of a model, and the smallest HMM that dropping and merging states gives.

    A model with values is minimized at those; one with parameters, for all values.
    ``tolerance`` is as in ``compare``.

    >>> import hmmident as hi
    >>> transition = [[0.8, 0.1, 0.1], [0.3, 0.5, 0.2], [0.3, 0.1, 0.6]]
    >>> minimize(hi.HMM(transition, [[1, 0], [0.5, 0.5], [0.5, 0.5]]))
    Reduced from 3 states to an HMM with 2.
    States 1 and 2 have the same future.
    That is the order of the process, so no HMM of it is smaller.
    Arithmetic: exact.
    """
    model, precision, rng = convert(model), precision_from(tolerance), np.random.default_rng(rng)
    point = model.at() if precision is None or model.is_symbolic else model.at().floating()
    analyses: list[Analysis] = []
    faults: list[Fault] = []
    orders: list[int | None] = []
    for chain in point.cohorts:
        analysis, found = reduce_states(Analysis(chain, precision, rng), time_limit)
        with limited(analysis.field, time_limit, "Finding the order"):
            orders.append(analysis.order)
        analyses.append(analysis)
        faults += found
    chains = [analysis.chain for analysis in analyses]
    return Minimization(
        order=None if None in orders else max(filter(None, orders)),
        size=max(chain.size for chain in chains),
        original_size=max(chain.size for chain in point.cohorts),
        model=point if not faults else Cohorts(chains) if isinstance(model, Cohorts) else chains[0],
        faults=tuple(dict.fromkeys(faults)),
        arithmetic=arithmetic_of(point.field),
        _original=model,
        _analyses=tuple(analyses),
        _tolerance=tolerance,
        _time_limit=time_limit,
    )
