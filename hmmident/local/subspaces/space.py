"""A subspace of the tangent space, and a quotient of two. Nothing is computed before it is asked for."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.errors import ModelError, UndecidedError
from hmmident.local.subspaces import equations
from hmmident.local.subspaces.functions import Functions, read_functions
from hmmident.local.subspaces.rows import Rows, TooLargeError, new_rows, pivots, span
from hmmident.local.subspaces.tangent import Point, Tangent

_CROSS_CHECKED = 400
"""Up to this many entries, a singular point in floats must be one for ``identifiability`` too."""


class Subspace:
    """A space of directions at a model.

    In the e-representation a direction is a function g by which the entries are tilted, ``exp(t g)``; in the
    m-representation it is the change of the entries, g times the entries. ``a + b`` is the sum, ``a & b`` the
    intersection, ``a / b`` the quotient, ``a <= b`` inclusion, and ``g in a`` membership.

    >>> import hmmident as hi
    >>> spaces = hi.subspaces(hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[0.5, 0.5], [0.5, 0.5]]))
    >>> spaces.NP.dimension, (spaces.N2 & spaces.NP).dimension, (spaces.G1 / spaces.NP).dimension
    (3, 1, 1)
    >>> {"transition[0,1]": 1} in spaces.N + spaces.indistinguishable
    True
    """

    def __init__(
        self,
        name: str,
        tangent: Tangent,
        build: Callable[[Point], Rows],
        formula: Callable[[Point], int | None] | None = None,
        rounded: bool = False,
    ) -> None:
        """A ``rounded`` space holds functions with floating weights, so it has no images modulo primes."""
        self._rounded = rounded
        self.name, self.tangent, self._build, self._formula = name, tangent, build, formula
        self._rows: dict[Point, Rows] = {}

    def rows(self, point: Point) -> Rows:
        """A basis in the m-representation, in the coordinates and the arithmetic of ``point``."""
        if point not in self._rows:
            self._rows[point] = self._build(point)
        return self._rows[point]

    def dimension_at(self, point: Point) -> int:
        known = self._formula(point) if self._formula else None
        return len(self.rows(point).array) if known is None else known

    def _rests_on_ranks(self) -> bool:
        return not self._rounded and self.tangent.own in self._rows

    def _is_proof(self, point: Point) -> bool:
        return False

    def require_dimension(self) -> int:
        """``dimension``, or ``UndecidedError`` with the reason."""
        return self._dimension

    @cached_property
    def _dimension(self) -> int:
        tangent = self.tangent
        dimension = tangent.measure(self.dimension_at, is_proof=self._is_proof)
        if dimension and not tangent.model.exact and self._rests_on_ranks() and not self._is_believed(dimension):
            raise UndecidedError(
                "A singular model lies within the rounding, but with so few digits or such small entries that may be "
                "chance. Give more digits, or fractions, or build the model with exact=True."
            )
        return dimension

    def _is_believed(self, dimension: int) -> bool:
        """Whether a floating dimension is the generic one, that of the numbers as stored, or beyond chance."""
        tangent, layout = self.tangent, self.tangent.layout
        if layout.size > _CROSS_CHECKED and tangent.is_sharp:
            return True
        if any(dimension == self.dimension_at(next(points)) for points in (tangent.generic_points(), tangent.images())):
            return True
        hidden = equations.invisible(tangent.own)
        return tangent.is_sharp and tangent.measured_rank == layout.size - layout.rows - hidden.dimension()

    @cached_property
    def dimension(self) -> int | None:
        """``None`` when floating point cannot decide it."""
        try:
            return self._dimension
        except UndecidedError:
            return None

    @cached_property
    def basis(self) -> Functions:
        """A basis in the e-representation; in exact arithmetic, the one in reduced echelon form."""
        point = self.tangent.own
        rows = Rows(self._own_rows() / point.entries)
        array = span(point.field, rows).array if point.field.exact else rows.array
        return Functions.from_rows(point.layout, point.field, array)

    @cached_property
    def m_basis(self) -> Functions:
        """A basis in the m-representation: in reduced echelon form, or orthonormal."""
        return Functions.from_rows(self.tangent.layout, self.tangent.own.field, self._own_rows())

    def _own_rows(self) -> Array:
        self.require_dimension()
        return self.rows(self.tangent.own).array

    def independent(self, functions: Functions, representation: str = "e") -> np.ndarray:
        """The positions of the functions that are independent of this space and of those before them."""
        tangent = self.tangent.field_for(functions.field)
        self.require_dimension()

        def job(point: Point) -> tuple[int, ...]:
            rows = _directions(functions, representation, point)
            return tuple(new_rows(point.field, self.rows(point), rows).tolist())

        return np.array(tangent.measure(job), dtype=int)

    def contains(self, function: Any, representation: str = "e") -> bool:
        """Whether a function lies in the space. Raises ``UndecidedError`` when floating point cannot tell.

        A function is an array like ``joint``, for an HMM a pair like ``(transition, emission)``, or a mapping such
        as ``{"transition[0,1]": 1, "emission[:,0]": "1/2"}``.
        """
        return not len(self.independent(read_direction(self.tangent, function, representation), representation))

    def holds(self, direction: Functions) -> bool | None:
        """``contains`` for one direction that has been read, in the m-representation; ``None`` if that is unclear."""
        try:
            return not len(self.independent(direction, "m"))
        except UndecidedError:
            return None

    def __contains__(self, function: Any) -> bool:
        return self.contains(function)

    def _with(self, sign: str, operation: Callable[..., Rows], other: "Subspace") -> "Subspace":
        if not isinstance(other, Subspace) or (
            other.tangent is not self.tangent and other.tangent.model != self.tangent.model
        ):
            raise ModelError("Subspaces can be combined only with those of the same model.")
        tangent = other.tangent if other.tangent.direct else self.tangent
        rounded = self._rounded or other._rounded
        build = partial(_combined_if_decided if rounded else combined, operation, (self, other))
        return Subspace(f"({self.name} {sign} {other.name})", tangent, build, rounded=rounded)

    def __add__(self, other: "Subspace") -> "Subspace":
        return self._with("+", equations.total, other)

    def __and__(self, other: "Subspace") -> "Subspace":
        return self._with("&", equations.intersection, other)

    def __truediv__(self, other: "Subspace") -> "Quotient":
        return Quotient(self, other)

    def __le__(self, other: "Subspace") -> bool:
        return (self + other).require_dimension() == other.require_dimension()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Subspace):
            return NotImplemented
        return self.require_dimension() == other.require_dimension() and self <= other

    def shown_dimension(self) -> int | str:
        try:
            return "undecided" if self.dimension is None else self.dimension
        except TooLargeError:
            return "past the size limit"

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "dimension": shown if isinstance(shown := self.shown_dimension(), int) else None}

    def __repr__(self) -> str:
        return f"<Subspace {self.name}: dimension {self.shown_dimension()}>"


class Solved(Subspace):
    """A subspace that is given by equations at each point."""

    def __init__(self, name: str, tangent: Tangent, equations_at: Callable[[Point], equations.Equations]) -> None:
        super().__init__(name, tangent, self._basis_at)
        self._equations_at = equations_at

    def _basis_at(self, point: Point) -> Rows:
        return self._equations_at(point).basis()

    def dimension_at(self, point: Point) -> int:
        return self._equations_at(point).dimension()

    def _rests_on_ranks(self) -> bool:
        return True

    def _is_proof(self, point: Point) -> bool:
        return self._equations_at(point).is_proof()


class Quotient:
    """The image of ``space`` modulo ``modulo``. Its bases are members of ``space`` that represent a basis."""

    def __init__(self, space: Subspace, modulo: Subspace, known_inside: bool = False) -> None:
        self.space, self.modulo = space, modulo
        self._total = space if known_inside else space + modulo

    @property
    def dimension(self) -> int | None:
        total, modulo = self._total.dimension, self.modulo.dimension
        return None if total is None or modulo is None else total - modulo

    @cached_property
    def m_basis(self) -> Functions:
        point, dimension = self.space.tangent.own, self._total.require_dimension() - self.modulo.require_dimension()
        rows, modulo = self.space.rows(point), self.modulo.rows(point)
        if point.field.exact:
            chosen = new_rows(point.field, modulo, rows)
        else:
            residuals = rows.array - rows.array @ modulo.array.T @ modulo.array
            chosen = pivots(point.field, span(point.field, Rows(residuals.T), dimension).array, dimension, 1.0)
        return Functions.from_rows(point.layout, point.field, rows.array[chosen])

    @cached_property
    def basis(self) -> Functions:
        point = self.space.tangent.own
        return Functions.from_rows(point.layout, point.field, self.m_basis.dense(point.field) / point.entries)

    def is_zero(self, function: Any, representation: str = "e") -> bool:
        """Whether a function represents the zero class."""
        return self.modulo.contains(function, representation)

    def to_dict(self) -> dict[str, Any]:
        return {"name": f"{self.space.name} / {self.modulo.name}", "dimension": self.dimension}

    def __repr__(self) -> str:
        dimension = "undecided" if self.dimension is None else self.dimension
        return f"<Quotient {self.space.name} / {self.modulo.name}: dimension {dimension}>"


def combined(operation: Callable[..., Rows], parts: tuple[Subspace, ...], point: Point) -> Rows:
    return operation(point, *(part.rows(point) for part in parts))


def _combined_if_decided(operation: Callable[..., Rows], parts: tuple[Subspace, ...], point: Point) -> Rows:
    for part in parts:
        part.require_dimension()
    return combined(operation, parts, point)


def _directions(functions: Functions, representation: str, point: Point) -> Rows:
    field = point.field
    raw = functions.dense(field)
    rows = point.as_direction(raw, representation)
    if field.exact:
        return Rows(rows)
    # Scaled by the size before an HMM's constants cancel, so that what rounding leaves of them stays small.
    raw = raw * point.entries if representation == "e" else raw
    sizes = np.maximum(np.abs(raw).max(axis=1, keepdims=True), 1e-300)
    lengths = np.maximum(np.linalg.norm(raw / sizes, axis=1, keepdims=True), 1)
    return Rows(rows / sizes / lengths, point.rounding)


def read_direction(tangent: Tangent, function: Any, representation: str) -> Functions:
    return read_functions(tangent.layout, tangent.own.field, [function], "direction", on_support=representation == "m")


def spanned(functions: Functions, representation: str, point: Point) -> Rows:
    return span(point.field, _directions(functions, representation, point))
