"""The invisible directions at random points: modulo a prime, or in real balls where entries use log or sqrt."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hmmident.algebra.expressions import Expression
from hmmident.algebra.fields import Array
from hmmident.algebra.lifting import reconstruct
from hmmident.io import convert
from hmmident.local.identifiability import points
from hmmident.local.identifiability.balls import Balls, with_balls
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.visible import Visible, check_size, visible_space

_Value = TypeVar("_Value")

_GRID = 2**40
_LARGEST_DENOMINATOR = 10**15


class Sample(NamedTuple):
    coordinates: dict[str, Any]
    visible: Visible

    def slopes(self, functions: Sequence[Expression]) -> Array:
        """The derivative of each function (a column) along each invisible direction (a row)."""
        return self.visible.directions @ self.visible.point.gradients(functions).T


def generic_design(model: Any, known_initial: bool, zeros: str) -> Design:
    """The model's structure, with a name for each unknown and no values."""
    check_size(Design(model := convert(model), known_initial, zeros))
    return Design(model.freed(known_initial, zeros).without_values(), known_initial, zeros)


class Sampler:
    """Random points over one field. Those asked for by number are kept."""

    def __init__(self, design: Design, rng: np.random.Generator, balls: Balls | None = None) -> None:
        self.design, self.rng, self._balls = design, rng, balls
        self.field: Any = balls or points.random_field(rng, exponentials=not design.is_rational)
        self._samples: list[Sample] = []

    def __getitem__(self, index: int) -> Sample:
        while len(self._samples) <= index:
            self._samples.append(self.draw())
        return self._samples[index]

    def another(self) -> "Sampler":
        """A sampler with a prime of its own."""
        return Sampler(self.design, self.rng, self._balls)

    def draw(self, held: Mapping[str, Any] | None = None) -> Sample:
        """A new point with some coordinates ``held``. Raises ``ZeroDivisionError`` if they make it a pole."""
        design, rng = self.design, self.rng
        if self._balls:
            values = points.sample_values(design, rng, _GRID) | dict(held or {})
            return Sample(values, Visible(points.real_point(design, self.field, values), rng))
        coordinates = points.random_coordinates(design.model.parameters, rng) | dict(held or {})
        return Sample(coordinates, visible_space(design, self.field, rng, coordinates))

    def fractions(self, row: Array) -> list[Fraction] | None:
        """The small fractions that a row stands for, if there are any. They are a guess, to be checked."""
        if not self._balls:
            lifted = reconstruct(row.residues, self.field.prime)
            return None if lifted is None else lifted.tolist()
        middles = (Fraction(int(m)) * Fraction(2) ** int(e) for m, e in (ball.mid().man_exp() for ball in row))
        return [middle.limit_denominator(_LARGEST_DENOMINATOR) for middle in middles]


def with_sampler(design: Design, rng: Any, job: Callable[[Sampler], _Value]) -> _Value:
    rng = np.random.default_rng(rng)
    if points.exponents(design.distinct_entries) is not None:
        return job(Sampler(design, rng))
    return with_balls(lambda balls: job(Sampler(design, rng, balls)))
