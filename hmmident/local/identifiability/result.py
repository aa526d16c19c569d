"""The answer of ``identifiability``."""

import dataclasses
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hmmident.algebra.chains import closed_classes, reachable
from hmmident.errors import ModelError, UndecidedError
from hmmident.local.identifiability import exact, lengths, report, verification
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.directions import invisible_directions, parameters_to_fix, with_evidence
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.methods import find, in_the_long_run, is_nearly_redundant
from hmmident.local.identifiability.theory import only_chain
from hmmident.models import Model
from hmmident.results import Block, Result, decided, plain, result


class LongRun(NamedTuple):
    """What one long sequence determines, once it has settled among ``states``."""

    states: tuple[str | int, ...]
    rank: int | None
    unidentifiable: tuple[str, ...] | None


@result
class Identifiability(Result):
    """Which parameters the law of the observed sequences determines. ``None`` stands for undecided."""

    _derived: ClassVar = ("deficiency", "singular")

    identifiable: bool | None
    """Whether no direction in the parameters leaves every probability unchanged to first order."""
    parameters: tuple[str, ...]
    rank: int | None
    """The number of independent combinations of the parameters that are visible at this point."""
    generic_rank: int | None
    """The rank at almost every point of the same structure: the count for AIC and BIC."""
    rank_bounds: tuple[int, int]
    unidentifiable: tuple[str, ...] | None
    """The parameters that invisible directions move, and the entries that complete their rows if those move too."""
    unique: bool
    """Whether the model is proved to be the only one of its size for its process, up to relabelling its states."""
    arithmetic: str
    """``"exact"`` or ``"floating"`` at a point, and ``"generic"`` when no parameter has a value."""
    method: str
    failure_probability: float | None
    """For an exact or generic rank: 0 if it is proved, or else a bound on the chance that random draws misled."""
    gap: float | None
    """For a floating rank: the ratio of the weakest thing taken as non-zero to what was taken as zero or as noise."""
    notes: tuple[str, ...]
    _design: Design
    _finding: Finding
    _generic: Finding | None
    _seed: int

    @property
    def model(self) -> Model:
        """The model that was analysed."""
        return self._design.source

    @property
    def deficiency(self) -> int | None:
        return None if self.rank is None else len(self.parameters) - self.rank

    @property
    def singular(self) -> bool | None:
        """Whether the rank here is below the generic one. The invisible directions are then first-order only."""
        if self.generic_rank is None or self.rank_bounds[0] < self.generic_rank <= self.rank_bounds[1]:
            return None
        return self.rank_bounds[1] < self.generic_rank

    def __bool__(self) -> bool:
        return decided(self.identifiable, "whether the model is identifiable")

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    def is_estimable(self, function: Any) -> bool | None:
        """Whether no invisible direction moves ``function``: text or SymPy, in parameters and entries' names.

        >>> import hmmident as hi
        >>> one_visit = hi.identifiability(hi.HMM([[1, 0], [0, 1]], [["1-p", "p"], [1, 0]], ["psi", "*"], length=1))
        >>> one_visit.is_estimable("psi*p"), one_visit.is_estimable("psi")
        (True, False)
        """
        finding = self._finding
        expression = finding.design.function(function)
        if self.identifiable or not expression.names:
            return True
        if finding.rank is None:
            return None
        if self._generic and self.singular is False and not self._design.source.exact:
            generic = not exact.moves(self._generic, self._generic.design.function(function), self._rng())
            if generic or finding.follows_generic:
                return generic
        if (kernel := self._evidence.kernel) is None:
            return not exact.moves(finding, expression, self._rng())
        try:
            moved = kernel.moves(kernel.point.gradients([expression]))[0]
        except (ArithmeticError, ValueError):
            raise ModelError("The function is not defined at the model's values.") from None
        return None if moved is None else not moved

    @cached_property
    def _evidence(self) -> Finding:
        return with_evidence(self._design, self._finding)

    @cached_property
    def _directions(self) -> tuple[dict[str, Fraction | float], np.ndarray | None]:
        return invisible_directions(self._design, self._evidence, self._rng())

    @property
    def directions(self) -> np.ndarray | None:
        """A row for each invisible direction at ``point``, with a column for each of ``parameters``.

        Rows are ``Fraction``s for exact rational entries, and floats otherwise.
        """
        return np.zeros((0, len(self.parameters))) if self.identifiable else self._directions[1]

    @property
    def point(self) -> dict[str, Fraction | float]:
        """Where ``directions`` hold: the model's values, and arbitrary ones for parameters that have none."""
        return dict(self._directions[0])

    @cached_property
    def parameters_to_fix(self) -> tuple[str, ...] | None:
        """A smallest set of parameters that, once fixed, leaves the others identifiable."""
        if self.identifiable:
            return ()
        counted = self._finding.kernel is None and self.singular is False and not self._design.source.exact
        return parameters_to_fix(self._generic if counted and self._generic else self._evidence, self._rng())

    @cached_property
    def combinations(self) -> Any:
        """The estimable combinations of the structure, at a generic point, as SymPy expressions."""
        return self.find_combinations()

    def find_combinations(self, time_limit: float = 10.0) -> Any:
        """``combinations``, with another limit in seconds on the search."""
        from hmmident.local.combinations import combinations

        design = self._design
        return combinations(design.source, design.known_initial, design.zeros, time_limit=time_limit, rng=self._rng())

    def reparametrization(self) -> Any:
        """The model's parameters in terms of ``combinations``."""
        return self.combinations.reparametrization()

    @cached_property
    def shortest_length(self) -> int | None:
        """The fewest observations in a sequence that give the rank which longer ones give."""
        return lengths.shortest_length(self._design, self._finding, self._rng())

    def ranks_by_length(self, longest: int | None = None) -> tuple[int | None, ...]:
        """The rank from sequences of 1, 2, ... observations: up to ``longest``, or one beyond ``shortest_length``.

        >>> import hmmident as hi
        >>> hi.identifiability(hi.HMM([["*"] * 2] * 2, [["*"] * 2] * 2)).ranks_by_length()
        (1, 2, 4, 4)
        """
        return lengths.ranks_by_length(self._design, self._finding, self.shortest_length, longest, self._rng())

    @cached_property
    def one_sequence(self) -> tuple[LongRun, ...] | None:
        """What a single long sequence determines: one answer for each closed class of states that it may end in.

        ``None`` for designs of short sequences or of cohorts.
        """
        design = self._design
        if (chain := only_chain(design)) is None or chain.length is not None:
            return None
        point = chain.at()
        classes = closed_classes(point.pattern)
        if chain.stationary:
            return (LongRun(tuple(chain.state_labels[k] for k in classes[0]), self.rank, self.unidentifiable),)
        assert point.initial_block is not None
        reached, runs = reachable(point.pattern, point.initial_block.support), []
        for states in (states for states in classes if reached[states[0]]):
            finding = in_the_long_run(design, self._finding, states, self._rng())
            labels = tuple(chain.state_labels[k] for k in states)
            runs.append(LongRun(labels, finding.rank, names_in_order(design, finding)))
        return tuple(runs)

    @cached_property
    def other_zeros(self) -> "Identifiability | None":
        """For a model of numbers with zeros: the answer with them counted the other way, estimated or structural."""
        other = self._design.with_other_zeros
        return None if other is None else analyse(other, self._rng())

    @cached_property
    def nearly_redundant(self) -> bool:
        """Whether a model of lower rank was found within the rounding of decimals too few to say more."""
        return self._finding.nearest is not None or is_nearly_redundant(self._design, self.rank, self._rng())

    def verify(self) -> bool:
        """Recheck the invisible directions and the rank by forward differentiation, with plain matrix products.

        For a floating model this confirms that the directions are invisible to within rounding, and that the numbers
        as stored have at least this rank.
        """
        if self.rank is None:
            raise UndecidedError("The rank is undecided, so there is nothing to verify.")
        verification.check_size(self._design, self.rank)
        (values, rows), kernel = self._directions, self._evidence.kernel
        error = kernel.error if kernel else max(self._design.source.precision)
        return rows is not None and verification.verify(self._design, self.rank, values, rows, error, self._rng())

    def report(self) -> Iterable[Block]:
        return report.report(self, self._design)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data. For a small model it includes the answers that are computed on demand."""
        data = super().to_dict()
        if report.is_small(self, self._design):
            for name in ("parameters_to_fix", "shortest_length", "nearly_redundant"):
                data[name] = plain(getattr(self, name))
            data["one_sequence"] = self.one_sequence and [plain(run._asdict()) for run in self.one_sequence]
        if report.can_count_both_ways(self, self._design) and (other := self.other_zeros) is not None:
            data["other_zeros"] = Result.to_dict(other)
        return data

    def __getstate__(self) -> dict[str, Any]:
        # Points hold python-flint's scalars, which do not pickle. They are found again when a question needs them.
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return state | {
            key: state[key] and dataclasses.replace(state[key], spaces=()) for key in ("_finding", "_generic")
        }


def names_in_order(design: Design, finding: Finding) -> tuple[str, ...] | None:
    moved = finding.moved
    return None if moved is None else tuple(key for key in design.unknowns if key in moved) if moved else ()


def analyse(design: Design, rng: np.random.Generator) -> Identifiability:
    finding, generic = find(design, rng)
    size, source = len(design.names), design.source
    generic_rank = size if finding.least == size else generic.rank if generic else None
    if not design.has_values and finding.rank is not None:
        generic_rank = finding.rank
    return Identifiability(
        identifiable=True if finding.least == size else False if finding.most < size else None,
        parameters=design.names,
        rank=finding.rank,
        generic_rank=generic_rank,
        rank_bounds=(finding.least, finding.most),
        unidentifiable=names_in_order(design, finding),
        unique=finding.unique,
        arithmetic="floating" if not source.exact else "exact" if design.has_values else "generic",
        method=finding.method,
        failure_probability=finding.failure_probability,
        gap=finding.gap,
        notes=source.notes,
        _design=design,
        _finding=finding,
        _generic=generic,
        _seed=int(rng.integers(1 << 62)),
    )
