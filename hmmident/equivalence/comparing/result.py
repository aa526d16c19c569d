"""The result of ``compare``."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hmmident.equivalence.comparing.evidence import Evidence
from hmmident.errors import HmmidentError, ModelError
from hmmident.models.model import Model, public
from hmmident.models.realization import Realization
from hmmident.models.words import Word
from hmmident.results import Block, Result, Table, count, decided, listing, plain, result, shown

_LARGEST_EXPORTED_MAP = 200


def _side_by_side(one: Any, other: Any) -> list[tuple[str, str]]:
    """Two probabilities with as many digits as tell them apart, or else with their difference."""
    if not all(isinstance(each, Fraction | float) for each in (one, other)):
        return [("first model", shown(one)), ("second model", shown(other))]
    size = max(abs(one), abs(other))
    digits = next((k for k in range(6, 18) if abs(one - other) * 10 ** (k - 1) > size), None)
    rows = [("first model", shown(one, digits or 6)), ("second model", shown(other, digits or 6))]
    return rows if digits or one == other else [*rows, ("difference", shown(one - other))]


@result
class Comparison(Result):
    """Whether two models are the same process, with the evidence. ``bool()`` follows ``equivalent``."""

    equivalent: bool | None
    arithmetic: str
    """"exact", "floating" or "symbolic" (for all values of the parameters)."""
    word: Word | None = None
    """For a "no": symbols whose probabilities differ; in exact arithmetic, as few as can be."""
    delay: int = 0
    """Steps that pass unobserved before ``word``."""
    probabilities: tuple[Any, Any] | None = None
    cohort: int | None = None
    """The cohort in which ``word`` is seen."""
    values: dict[str, Any] | None = None
    """The values of the parameters at which ``word`` was evaluated, where it needs any."""
    length: int | None = None
    """How many symbols of a sequence the verdict speaks of; ``None`` for any number."""
    tolerance: float | None = None
    """In floating point: how far two entries may lie apart and count as the same."""
    failure_probability: float | None = None
    """In exact arithmetic: a bound on the chance that a shorter word exists, or that a symbolic "yes" is wrong."""
    notes: tuple[str, ...] = ()
    _models: tuple[Model, ...] = ()
    _evidence: tuple[Evidence, ...] = ()
    """What the verdict rests on: one for each cohort if it is "yes", else the one that failed."""
    _time_limit: float = 10.0

    _derived: ClassVar = ("times", "relabelling", "difference", "residual")

    def __bool__(self) -> bool:
        return decided(self.equivalent, "whether the models are equivalent")

    def verify(self) -> bool:
        """Recheck the evidence with plain matrix products. An undecided result has none, and gives ``False``."""
        if self.equivalent is None or not all(evidence.verify() for evidence in self._evidence):
            return False
        if self.word is None:
            return True
        chains = self._evidence[0].linear.chains
        return tuple(chain.probability(self.word, self.delay) for chain in chains) == self.probabilities

    @property
    def times(self) -> tuple[float, ...] | None:
        """When ``word`` is seen, for models with rates."""
        return None if self.word is None else self.word.times

    @property
    def _single(self) -> Evidence | None:
        return self._evidence[0] if self.equivalent and len(self._evidence) == 1 else None

    @property
    def realizations(self) -> tuple[Realization, ...] | None:
        """For a "yes": a minimal realization of each model, on the symbols of both."""
        return self._single.realizations if self._single else None

    @cached_property
    def similarity(self) -> Any:
        """For a "yes": the map T of condition (A1), between the two ``realizations`` a and b.

        ``a.initial @ T == b.initial``, ``a.joint[y] @ T == T @ b.joint[y]`` and ``a.final == T @ b.final``.
        A model that is minimal is its own realization. For cohorts it is a tuple with one map for each.
        It is ``None`` if floating point cannot bring the two realizations to one order.
        """
        if not self.equivalent:
            return None
        maps = tuple(None if e.similarity is None else public(e.field, e.similarity) for e in self._evidence)
        return maps[0] if len(maps) == 1 else maps

    @cached_property
    def relabelling(self) -> tuple[int, ...] | None:
        """If the models differ only in the order of their states: state i of the first is this state of the second."""
        first, second = (model.cohorts[0].size for model in self._models)
        orders = (
            {evidence.relabelling for evidence in self._evidence} if self.equivalent and first == second else {None}
        )
        if len(orders) > 1 or (order := orders.pop()) is None or len(order) < first:
            return None
        # A design that was unrolled in time must keep its order from step to step.
        by_time = np.array(order[: len(order) // first * first]).reshape(-1, first) % first
        return tuple(by_time[0].tolist()) if (by_time == by_time[0]).all() else None

    @property
    def difference(self) -> float | None:
        """In floating point: the largest difference between the two probabilities of any word that was tried."""
        return None if self.tolerance is None else max(evidence.difference for evidence in self._evidence)

    @property
    def residual(self) -> float | None:
        """For a floating-point "yes": the largest entry by which the map fails its equations."""
        floating = self.equivalent and self.arithmetic == "floating"
        return max(evidence.residual for evidence in self._evidence) if floating else None

    @cached_property
    def conditions(self) -> Any:
        """For models with parameters: polynomials in them that vanish exactly where the two are equivalent."""
        from hmmident.equivalence.comparing.special_values import special_values

        if self.arithmetic != "symbolic":
            raise ModelError("Conditions on parameters need models with parameters that have no values.")
        return special_values(self._models[0], self._models[1], self._time_limit)

    def to_dict(self) -> dict[str, Any]:
        data = super().to_dict()
        small = max(chain.size for model in self._models for chain in model.cohorts) <= _LARGEST_EXPORTED_MAP
        for name in ("similarity",) * small + ("conditions",) * self._has_conditions:
            try:
                data[name] = plain(getattr(self, name))
            except HmmidentError as error:
                data[name], data["notes"] = None, [*data["notes"], str(error)]
        return data

    @property
    def _has_conditions(self) -> bool:
        return self.arithmetic == "symbolic" and self.equivalent is False

    def report(self) -> Iterator[Block]:
        yield from self._yes() if self.equivalent else self._no() if self.equivalent is False else self._undecided()
        if self.arithmetic == "floating" and self.equivalent is not None:
            residual = f" The map's residual is {self.residual:.1e}." if self.equivalent else ""
            yield (
                f"Arithmetic: floating point; entries within {self.tolerance:.1e} count as equal. "
                f"The largest difference seen in a word's probability is {self.difference:.1e}.{residual}"
            )
        elif self.equivalent is not None:
            doubtful = "this is wrong" if self.equivalent else "a shorter word exists"
            chance = f"; the chance that {doubtful} is below {self.failure_probability or 0:.0e}"
            yield f"Arithmetic: {self.arithmetic}{chance if self.failure_probability else ''}."
        yield from self.notes

    def _yes(self) -> Iterator[Block]:
        scope = " for all values of their parameters" if self.arithmetic == "symbolic" else ""
        seen = f"sequences of up to {count(self.length, 'symbol')}" if self.length else "every sequence"
        yield f"Equivalent: the two models give {seen} the same probability{scope}."
        first, second = (model.cohorts[0] for model in self._models)
        if self.relabelling is None:
            sizes = f" They have {first.size} and {second.size} states." if first.size != second.size else ""
            yield f"They are more than a relabelling of each other: a linear map links their states.{sizes}"
            return
        pairs = zip(first.state_labels, (second.state_labels[k] for k in self.relabelling), strict=True)
        moved = [f"{one} -> {other}" for one, other in pairs if one != other]
        yield f"It is a mere relabelling of the states: {listing(moved)}." if moved else "They match state for state."

    def _no(self) -> Iterator[Block]:
        scope = " at generic values of their parameters" if self.arithmetic == "symbolic" else ""
        if self.values is not None:
            scope = " at some values of their parameters"
        yield f"Not equivalent{scope}."
        if self.word is not None and self.probabilities is not None:
            place = [
                f"in cohort {self.cohort}" if self.cohort is not None else "",
                f"after {count(self.delay, 'unobserved step')}" if self.delay else "",
                f"at the times {listing((f'{time:g}' for time in self.times), 40)}" if self.times else "",
                f"with {listing(f'{key} = {value}' for key, value in self.values.items())}" if self.values else "",
            ]
            symbols = ", ".join(map(str, self.word[:200])) + (", ..." if len(self.word) > 200 else "")
            yield (
                ", ".join(filter(None, [f"The sequence [{symbols}]", *place])) + ("," * any(place)) + " separates them:"
            )
            yield Table((), _side_by_side(*self.probabilities))
        if self._within_rounding():
            yield (
                "Short decimals were taken as exact. If they are rounded, note that the models agree within that "
                "rounding; give a tolerance to treat them so."
            )
        if self._has_conditions:
            try:
                yield from self.conditions.report()
            except HmmidentError as error:
                yield str(error)

    def _within_rounding(self) -> bool:
        from hmmident.equivalence.comparing.compare import compare

        rounded = [model.at().as_rounded() for model in self._models]
        if self.arithmetic == "symbolic" or not any(rounded) or (self.tolerance or 0) > 1e-5:
            return False
        return compare(*(new or old for new, old in zip(rounded, self._models, strict=True))).equivalent is True

    def _undecided(self) -> Iterator[Block]:
        yield "Undecided: no sequence clearly separates the models, and no map links them within the precision."
        if self.tolerance is not None:
            yield (
                f"Entries within {self.tolerance:.1e} count as equal; the largest difference seen in a word's "
                f"probability is {self.difference:.1e}. Give more digits, exact fractions, or a tolerance."
            )
