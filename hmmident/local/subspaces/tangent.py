"""The point at which the tangent space is taken, and the arithmetics in which its dimensions are found."""

from collections.abc import Callable, Hashable, Iterator
from copy import copy
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hmmident import io
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import CLEAR_GAP, EPSILON
from hmmident.algebra.modular import Modular
from hmmident.algebra.rational import QQ
from hmmident.equivalence.spaces import spaces
from hmmident.errors import ModelError, UndecidedError
from hmmident.local.identifiability import identifiability
from hmmident.local.identifiability.chance import has_sure_dimensions, is_sharp
from hmmident.local.identifiability.corollary import States
from hmmident.local.identifiability.rounding import COMPUTED
from hmmident.local.subspaces.layout import Layout
from hmmident.local.subspaces.rows import Rows, rank, span
from hmmident.local.subspaces.solutions import Solutions
from hmmident.models.hmm import Homogeneous
from hmmident.models.precision import Precision
from hmmident.models.system import System

_Value = TypeVar("_Value", bound=Hashable)

_LARGEST_RATIONAL = 100
"""Up to this many entries, ranks are taken over the rationals themselves."""


class NoFamilyError(ModelError):
    """The model is not of a kind that has an exponential family. ``identifiability`` applies to it."""

    def __str__(self) -> str:
        return f"{super().__str__()} The identifiability analysis still tells which parameters to keep or fix."


class Frame(NamedTuple):
    """A basis of a space of vectors, and ``dual`` rows with ``dual @ rows.T`` the identity."""

    rows: Array
    dual: Array


class Point:
    """A model's entries over one field, with its reachable and observable spaces."""

    def __init__(self, layout: Layout, system: System, precision: Precision, rng: np.random.Generator) -> None:
        self.layout, self.system, self.field = layout, system, system.field
        self._precision, self._rng = precision, rng
        self.entries = layout.gather(*(part for part in (system.matrices, system.emission) if part is not None))
        self.fixed = system.initial is not None
        self.states = States(system, precision if self.field.exact else precision.coarser(COMPUTED))
        self.solutions: dict[Hashable, Solutions] = {}
        self.rounding = 0.0
        """How far matrices that are linear in the entries may be off."""
        if not self.field.exact:
            self.rounding = 2 * float(np.linalg.norm(precision.error(self.entries))) + 4 * EPSILON

    @cached_property
    def spaces(self) -> Any:
        found = spaces(self.system, self._precision, self._rng)
        if None in (found.order, found.reachable_dimension, found.observable_dimension):
            raise UndecidedError(
                "The model's rounding hides whether some of its states are redundant. Give more digits, or "
                "fractions, or build the model with exact=True."
            )
        return found

    def frame(self, rows: Array) -> Frame:
        """The frame of rows that are in reduced echelon form, or orthonormal."""
        if len(rows) == self.layout.states:
            return self.whole
        if not self.field.exact:
            return Frame(rows, rows)
        return Frame(rows, self.whole.rows[self.field.nonzero(rows).argmax(axis=1)])

    @cached_property
    def whole(self) -> Frame:
        return Frame(*[self.field.eye(self.layout.states)] * 2)

    @cached_property
    def reachable(self) -> Frame:
        if self.states.regular_gap:
            return self.whole
        modular = isinstance(self.field, Modular)
        return self.frame(self.system.reachable().complete().echelon.rref()[0] if modular else self.spaces.reachable)

    @cached_property
    def observable(self) -> Frame:
        if self.states.regular_gap:
            return self.whole
        modular = isinstance(self.field, Modular)
        return self.frame(self.system.observable().complete().echelon.rref()[0] if modular else self.spaces.observable)

    def complement(self, frame: Frame) -> Array:
        """The rows that annihilate a frame's."""
        rest = self.whole.rows - frame.dual.T @ frame.rows
        return span(self.field, Rows(rest.T), self.layout.states - len(frame.rows)).array

    @cached_property
    def kernel(self) -> Array:
        return self.complement(self.observable)

    @cached_property
    def printed(self) -> Frame:
        """R + K, which the paper has in the place of R."""
        if not len(self.kernel):
            return self.reachable
        if isinstance(self.field, Modular):
            order = rank(self.field, Rows(self.reachable.rows @ self.observable.rows.T))
        else:
            order = self.spaces.order
        both = Rows(np.concatenate([self.reachable.rows, self.kernel]))
        return self.frame(span(self.field, both, len(self.kernel) + order).array)

    @cached_property
    def minimal(self) -> bool:
        """Condition E1."""
        return len(self.reachable.rows) == len(self.observable.rows) == self.layout.states

    @cached_property
    def noise(self) -> float:
        """``rounding``, and the error of the bases of R and O."""
        return self.rounding + (0.0 if self.field.exact or self.minimal else 2 * self.spaces.tolerance)

    def noise_between(self, *frames: Frame) -> float:
        """The error of matrices that are linear in the entries and in these frames."""
        return self.rounding if all(frame is self.whole for frame in frames) else self.noise

    def as_direction(self, rows: Array, representation: str) -> Array:
        """Functions in the m-representation. An HMM's emission part gets mean zero, as in the paper's G_0."""
        if representation not in ("e", "m"):
            raise ModelError('representation must be "e" (changes of logarithms) or "m" (changes of entries).')
        rows = rows * self.entries if representation == "e" else rows
        if not self.layout.independent or not len(rows):
            return rows
        means = rows @ self.field.array(self.layout.row_indicators[self.layout.states :].T)
        return rows + means[:, self.layout.source] * self.entries * self.field.array(2 * self.layout.moves - 1)

    def joint_direction(self, direction: Array) -> Array:
        """The change of ``joint``: equation (94) for an HMM."""
        parts = self.layout.scatter(self.field, direction)
        if self.system.emission is None:
            return parts["joint"]
        moved = self.system.emission.T[:, :, None] * parts["transition"]
        return moved + parts["emission"].T[:, :, None] * self.system.matrices


class Tangent:
    """A model, with the points over finite fields that stand for it in large or symbolic eliminations."""

    def __init__(self, model: Homogeneous, rng: Any = None) -> None:
        self.model, self.layout, self.rng = model.at(), Layout(model), np.random.default_rng(rng)
        self.own = Point(self.layout, self.model.system(), self.model.precision, self.rng)
        self._images: list[Point] = []
        self._generic: list[Point] = []
        if self.model.parameters:
            expressions = (entry for block in self.model.blocks for entry in block.expressions.values())
            self.direct = not all(entry.is_rational for entry in expressions)
        else:
            self.direct = not self.model.exact or self.layout.size <= _LARGEST_RATIONAL

    @cached_property
    def floating(self) -> "Tangent":
        return Tangent(self.model.floating(), self.rng) if self.model.exact else self

    @cached_property
    def symbolic(self) -> "Tangent":
        """The same space with every rank taken at the model itself, for functions that hold its parameters."""
        twin = copy(self)
        twin.direct = True
        return twin

    @property
    def arithmetic(self) -> str:
        """How dimensions are found, in words."""
        if not self.model.exact:
            return f"floating point, with entries known to {max(self.model.precision):.1g}"
        kind = "symbolic, for generic values of the parameters" if self.model.parameters else "exact"
        return kind if self.direct else f"{kind}; ranks modulo random primes are wrong with probability below 1e-12"

    @cached_property
    def _has_faint_entries(self) -> bool:
        """Whether the conditions on the zeros may lose an entry, or a product of entries known to many digits."""
        # At a minimal point only a coincidence lowers a rank, so less is needed to doubt one.
        factors = 1 if self.model.precision.absolute else 4 if self.own.minimal else 2
        return not self.layout.full and self.own.entries.min() ** factors < CLEAR_GAP * self.own.noise

    @cached_property
    def is_sharp(self) -> bool:
        """Whether a singular point can be believed: it is not one that chance or faint entries put within rounding."""
        if self.model.exact:
            return True
        try:
            clear = self.own.minimal or has_sure_dimensions(self.own.states, self.own.spaces)
        except UndecidedError:
            return False
        return clear and not self._has_faint_entries and is_sharp(self.own.states)

    @cached_property
    def measured_rank(self) -> int | None:
        """The local dimension as ``identifiability`` finds it, which measures errors where the subspaces bound them."""
        return identifiability(self.model, known_initial=True, rng=self.rng).rank

    def points(self) -> Iterator[Point]:
        """The model itself, or its ``images``."""
        return iter([self.own]) if self.direct else self.images()

    def images(self) -> Iterator[Point]:
        """The model modulo as many random primes as are asked for. Floats count as the decimals they print as."""
        return self._drawn(self._images, self._image)

    def generic_points(self) -> Iterator[Point]:
        """Random models with the same zeros and the same start."""
        return self._drawn(self._generic, self._random)

    def _drawn(self, known: list[Point], draw: Callable[[Modular], System]) -> Iterator[Point]:
        for index in count():
            for _ in range(20 if index == len(known) else 0):
                try:
                    system = draw(Modular.random(self.rng))
                    _ = system.start
                except ZeroDivisionError:
                    continue
                known.append(Point(self.layout, system, Precision(), self.rng))
                break
            if index == len(known):
                raise ModelError("The model's entries or its stationary law divide by zero for all values.")
            yield known[index]

    def _image(self, field: Modular) -> System:
        values = {name: QQ.array(int(self.rng.integers(1 << 48))).item() for name in self.model.parameters}
        step = self.model.steps[0]
        blocks = (self.model.initial_block, step.joint or step.transition, step.emission)
        initial, matrices, emission = (b and b.array(field, lambda entry: entry.evaluate(values)) for b in blocks)
        return System(field, initial, matrices, emission, field.ones(self.layout.states))

    def _random(self, field: Modular) -> System:
        weights = field.uniform(self.layout.size, self.rng)
        totals = field.array(self.layout.row_indicators) @ weights
        matrices, *emission = self.layout.scatter(field, weights / totals[self.layout.row]).values()
        initial = self._image(field).initial if self.own.fixed else None
        return System(field, initial, matrices, emission[0] if emission else None, field.ones(self.layout.states))

    def measure(
        self,
        job: Callable[[Point], _Value],
        points: Iterator[Point] | None = None,
        is_proof: Callable[[Point], bool] | None = None,
    ) -> _Value:
        """What ``job`` gives at the model itself, or the first value that an image proves or on which two agree."""
        seen = []
        for point in points or self.points():
            if (value := job(point)) in seen or (is_proof and is_proof(point)):
                break
            seen.append(value)
        return value

    def field_for(self, weights: Field) -> "Tangent":
        """The tangent space in which functions with weights over this field can be tested."""
        return self.floating if not weights.exact else self if weights is QQ else self.symbolic


def checked_model(model: Any) -> Homogeneous:
    """A homogeneous model in discrete time with a listed alphabet."""
    model = io.convert(model)
    if not isinstance(model, Homogeneous) or model.continuous_time or model.has_laws:
        raise NoFamilyError(
            "Exponential families and their subspaces need one fixed matrix for each symbol, which a model with "
            "rates, emission laws, steps or cohorts lacks."
        )
    return model


def tangent_space(model: Any, rng: Any = None) -> Tangent:
    """The tangent space of a ``checked_model`` whose sequences are long enough to show all of its process."""
    model = checked_model(model)
    tangent = Tangent(model, rng)
    if model.length is not None and model.length < 2 * model.size - 1:
        found = tangent.own.spaces
        lengths = found.span_length, found.kernel_length
        if model.length < (needed := 2 * model.size - 1 if None in lengths else sum(lengths) + 1):
            raise NoFamilyError(
                f"Sequences of length {model.length} may hide more than the process does; the subspaces hold from "
                f"length {needed} on."
            )
    return tangent
