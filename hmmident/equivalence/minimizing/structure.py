"""The linear structure of a model: what its states can show, and which of them it does not need."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hmmident.algebra.floating import RR
from hmmident.algebra.linear import nullspace, rank
from hmmident.equivalence.comparing.evidence import arithmetic_of, limited
from hmmident.equivalence.minimizing.reduction import Analysis, Fault, reduce_states
from hmmident.equivalence.minimizing.reporting import fault_lines, hidden_relation, how_sure, length_note, rounding_note
from hmmident.equivalence.systems.measured import precision_from
from hmmident.errors import HmmidentError, ModelError
from hmmident.io import convert
from hmmident.models import Cohorts
from hmmident.models.model import public
from hmmident.models.realization import Realization
from hmmident.results import Block, Result, count, plain, result

_LARGEST_EXPORTED_KERNEL = 100


@result
class Structure(Result):
    """Dimensions are ``None`` when floating point cannot decide them. Bases are rows over the states."""

    size: int
    """The number of states."""
    order: int | None
    """The dimension of the reachable space modulo the kernel: no HMM of this process has fewer states."""
    reachable_dimension: int | None
    observable_dimension: int | None
    """The number of states less the dimension of the kernel."""
    arithmetic: str
    gaps: dict[str, float]
    """In floating point, for each dimension: the weakest direction counted, over its noise."""
    failure_probability: float | None
    """In exact arithmetic: a bound on the chance that random primes gave a dimension or a length wrongly."""
    _analysis: Analysis
    _time_limit: float

    _derived: ClassVar = ("is_minimal", "kernel_length", "reachable_length", "faults")

    @property
    def is_minimal(self) -> bool | None:
        """Whether the order equals the number of states."""
        return None if self.order is None else self.order == self.size

    @property
    def kernel_length(self) -> int | None:
        """The paper's k_W, from 0: words of this length tell apart all that any words do."""
        return None if self._analysis.horizon else self._analysis.spaces.kernel_length

    @property
    def reachable_length(self) -> int | None:
        """The paper's k_(P,W), from 0: words of this length reach the whole reachable space, modulo the kernel."""
        return None if self._analysis.horizon else self._analysis.spaces.reachable_length

    def _limited(self, what: str) -> Any:
        return limited(self._analysis.field, self._time_limit, f"Finding the {what}")

    @cached_property
    def kernel(self) -> np.ndarray | None:
        """The combinations of states that give every word the weight zero."""
        analysis, spaces = self._analysis, self._analysis.spaces
        if self.observable_dimension is None:
            return None
        with self._limited("kernel"):
            rows = (
                nullspace(spaces.field, analysis.over_states(spaces.observable)) if analysis.horizon else spaces.kernel
            )
        return public(analysis.field, rows)

    @cached_property
    def reachable(self) -> np.ndarray | None:
        """The span of the rows ``initial @ joint[w1] @ ... @ joint[wn]``."""
        analysis, spaces = self._analysis, self._analysis.spaces
        if self.reachable_dimension is None:
            return None
        with self._limited("reachable space"):
            rows = (
                spaces.field.rref(analysis.over_states(spaces.reachable))[0] if analysis.horizon else spaces.reachable
            )
        return public(analysis.field, rows)

    @cached_property
    def quotient(self) -> Realization | None:
        """The states modulo the kernel, with the induced maps as ``joint`` and the quotient map as ``projection``."""
        analysis = self._analysis
        if self.observable_dimension is None:
            return None
        with self._limited("quotient"):
            rows = analysis.spaces.observable
        rows, pivots = (rows, analysis.field.nonzero(rows).argmax(axis=1)) if analysis.field.exact else RR.rref(rows)
        return Realization(analysis.system, analysis.field.eye(rows.shape[1])[pivots], rows.T, analysis.linear.symbols)

    @cached_property
    def assumptions(self) -> tuple[Any, ...]:
        """With parameters: polynomials that must not vanish for ``kernel`` and ``quotient`` to be as given."""
        if self.arithmetic != "symbolic":
            return ()
        system = self._analysis.system
        field: Any = system.field
        poles = [x.denominator for part in (system.matrices, system.emission) if part is not None for x in part.flat]
        # The field is the model's, and remembers what other analyses divided by.
        earlier = len(field.divisors)
        with self._limited("assumptions"):
            system.observable().complete()
            return field.assumptions([*poles, *field.divisors[earlier:]])

    @cached_property
    def faults(self) -> tuple[Fault, ...]:
        """The states that can be dropped or merged, and why."""
        return () if self.is_minimal else reduce_states(self._analysis, self._time_limit)[1]

    def to_dict(self) -> dict[str, Any]:
        data = super().to_dict()
        try:
            return data | ({"kernel": plain(self.kernel)} if self.size <= _LARGEST_EXPORTED_KERNEL else {})
        except HmmidentError:
            return data

    def report(self) -> Iterator[Block]:
        states = count(self.size, "state")
        if self.is_minimal:
            yield f"Minimal: the order is {self.order}, so no HMM of this process has fewer states."
        elif self.order is None:
            yield f"Undecided: at this precision no clear gap shows whether all {states} are needed."
            yield from hidden_relation(self._analysis)
        else:
            yield f"Redundant: the model has {states}, but its order is {self.order}."
        yield from fault_lines(self.faults)
        if self.is_minimal is False and not self.faults:
            yield "No single state was found to drop: a signed combination of states is unreachable or has no future."
        if not self.is_minimal:
            found = (self.reachable_dimension, self.observable_dimension)
            reachable, observable = ("undecided" if dimension is None else dimension for dimension in found)
            yield f"Reachable dimension: {reachable}. Observable dimension: {observable}."
        yield from length_note(self._analysis)
        yield how_sure(self._analysis)
        yield from rounding_note(self._analysis)
        yield from self._analysis.chain.notes


def structure(model: Any, *, tolerance: float | None = None, time_limit: float = 10.0, rng: Any = None) -> Structure:
    """The kernel, the reachable space, the order and the minimum lengths of a model (Hayashi, section 3.1).

    A model with values is analysed at those; one with parameters, at generic values. For a model with steps, the order
    is the most that it needs at any one time. ``tolerance`` is as in ``compare``.

    >>> import hmmident as hi
    >>> transition = [[0.8, 0.1, 0.1], [0.3, 0.5, 0.2], [0.3, 0.1, 0.6]]
    >>> found = structure(hi.HMM(transition, [[1, 0], [0.5, 0.5], [0.5, 0.5]]))
    >>> found.order, found.kernel.astype(int).tolist(), str(found.faults[0])
    (2, [[0, -1, 1]], 'States 1 and 2 have the same future.')
    """
    model, precision = convert(model), precision_from(tolerance)
    if isinstance(model, Cohorts):
        raise ModelError("Each cohort has a structure of its own: ask for that of model.cohorts[k].")
    point = model.at() if precision is None or model.is_symbolic else model.at().floating()
    analysis = Analysis(point, precision, np.random.default_rng(rng))
    spaces = analysis.spaces
    order, dimensions = spaces.order, [spaces.reachable_dimension, spaces.observable_dimension]
    if analysis.horizon:
        with limited(analysis.field, time_limit, "Finding the order"):
            order, bases = analysis.order, map(analysis.over_states, (spaces.reachable, spaces.observable))
            dimensions = [found and rank(spaces.field, rows) for found, rows in zip(dimensions, bases, strict=True)]
    elif analysis.hidden_order is not None:
        order = None
    reachable, observable = dimensions if analysis.hidden_order is None else (None, None)
    return Structure(
        size=point.size,
        order=order,
        reachable_dimension=reachable,
        observable_dimension=observable,
        arithmetic=arithmetic_of(analysis.field),
        gaps=spaces.gaps,
        failure_probability=spaces.failure_probability,
        _analysis=analysis,
        _time_limit=time_limit,
    )
