"""A model's entries and their derivatives at one point, in one arithmetic."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from hmmident.algebra.chains import stationary_law
from hmmident.algebra.expressions import FLOATS, FUNCTIONS, Arithmetic, Expression
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.modular import Modular, ModularArray
from hmmident.errors import ModelError
from hmmident.local.identifiability.design import Design
from hmmident.models import Model
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain


class Point:
    """``scalars`` are the values of all the model's parameters; derivatives are taken in the design's unknowns."""

    def __init__(self, design: Design, field: Field, scalars: Sequence[Any], arithmetic: Arithmetic) -> None:
        self.design, self.field, self.arithmetic = design, field, arithmetic
        self.scalars = dict(zip(design.model.parameters, scalars, strict=True))
        self._maker = _Residues(field) if isinstance(field, Modular) else field
        self.entries = design.parametrization.evaluate(scalars, self._maker, arithmetic)

    def block(self, block: Block) -> Array:
        return self.design.parametrization.part(self.entries, block)

    def array(self, scalars: list[Any]) -> Array:
        return self._maker.array(scalars)

    @cached_property
    def values(self) -> Array:
        return self.array([self.scalars[key] for key in self.design.names])

    @cached_property
    def jacobian(self) -> tuple[np.ndarray, np.ndarray, Array]:
        """The derivatives of the entries, sparse and by entry: which entry, which unknown, and the value."""
        design = self.design
        rows, columns, slopes = design.parametrization.jacobian(
            list(self.scalars.values()), self._maker, self.arithmetic
        )
        if len(design.names) == len(self.scalars):
            return rows, columns, slopes
        columns = np.array([self._columns.get(key, -1) for key in self.scalars])[columns]
        return rows[columns >= 0], columns[columns >= 0], slopes[columns >= 0]

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {key: k for k, key in enumerate(self.design.names)}

    @cached_property
    def varying(self) -> dict[str, np.ndarray]:
        """For each block, the places that depend on an unknown."""
        entries, slices = np.unique(self.jacobian[0]), self.design.parametrization.slices
        cuts = entries.searchsorted([0, *(part.stop for part in slices.values())]).tolist()
        return {key: entries[cuts[k] : cuts[k + 1]] - part.start for k, (key, part) in enumerate(slices.items())}

    def evaluate(self, expressions: Sequence[Expression]) -> Array:
        return self.array([expression.evaluate(self.scalars, self.arithmetic) for expression in expressions])

    def gradients(self, functions: Sequence[Expression]) -> Array:
        """A row for each function: its derivatives in the unknowns."""
        terms = [
            (row, self._columns[key], slope)
            for row, function in enumerate(functions)
            for key, slope in function.gradient().items()
            if key in self._columns
        ]
        gradients = self.field.zeros((len(functions), len(self._columns)))
        if terms:
            rows, columns, slopes = map(list, zip(*terms, strict=True))
            gradients[rows, columns] = self.evaluate(slopes)
        return gradients

    def remainder_gradients(self) -> Array:
        """``gradients`` of the design's remainders."""
        entries, (rows, columns, slopes) = np.array(list(self.design.remainders.values()), dtype=int), self.jacobian
        gradients, terms = self.field.zeros((len(entries), len(self._columns))), np.isin(rows, entries)
        gradients[entries.searchsorted(rows[terms]), columns[terms]] = slopes[terms]
        return gradients

    def moves(self, chain: Chain) -> Array:
        """The transition matrix or the generator of a homogeneous chain."""
        step = chain.steps[0]
        return self.block(step.joint).sum(axis=0) if step.joint else self.block(step.transition)  # type: ignore[arg-type]

    def start(self, chain: Chain) -> Array:
        if (states := self.design.recurrent(chain)) is None:
            return self.block(chain.initial_block)  # type: ignore[arg-type]
        law = self.field.zeros(chain.size)
        law[states] = stationary_law(self.moves(chain)[np.ix_(states, states)], self.field)
        return law


class Numbers(Point):
    """The entries of a model of numbers, without derivatives: large models are spared naming their unknowns."""

    def __init__(self, design: Design, field: Field, numbers: Model) -> None:
        self.design, self.field = design, field
        self._blocks = {block.name: block.array(field) for block in numbers.blocks}

    def block(self, block: Block) -> Array:
        return self._blocks[block.name]


class _Residues(Field):
    """Makes arrays of a modular field from lists of python-flint's scalars."""

    def __init__(self, field: Modular) -> None:
        self._field = field

    def array(self, values: Any) -> ModularArray:
        return self._field.array(np.array(list(map(int, values)), np.int64) if isinstance(values, list) else values)


def exponents(expressions: Iterable[Expression]) -> list[Expression] | None:
    """The arguments of ``exp`` and ``expit``; ``None`` if they are nested, or if ``log`` or ``sqrt`` occurs."""
    calls = dict.fromkeys(node for entry in expressions for node in entry.nodes() if node.kind in FUNCTIONS)
    if any(call.kind in ("log", "sqrt") or not call.arguments[0].is_rational for call in calls):
        return None
    return list(dict.fromkeys(call.arguments[0] for call in calls))


def random_field(rng: np.random.Generator, exponentials: bool = False) -> Modular:
    """A random prime field. For ``exponentials`` its multiplicative group has a subgroup of large prime order."""
    from flint import fmpz

    while True:
        field = Modular.random(rng)
        if not exponentials or fmpz(_rough_part(field.prime - 1)).is_prime():
            return field


def _rough_part(number: int) -> int:
    while (common := math.gcd(number, 2 * 3 * 5)) > 1:
        number //= common
    return number


def random_coordinates(names: Iterable[str], rng: np.random.Generator) -> dict[str, int]:
    """Integers so large that their residues modulo a prime and modulo its group's order are independent."""
    names = list(names)
    halves = rng.integers(0, 1 << 62, (len(names), 2)).tolist()
    return {key: high << 62 | low for key, (high, low) in zip(names, halves, strict=True)}


class ModularPoint(Point):
    """The point with these rational ``coordinates``, modulo a prime. Raises ``ZeroDivisionError`` at a pole.

    By Ax's theorem (Ann. Math. 93, 1971), algebraic relations among exponentials of rational functions all come from
    linear ones among their arguments, as in exp(a) exp(a + 2b) = exp(a + b)^2. A fixed residue raised to the argument,
    which is then read modulo that residue's order, keeps just those.
    """

    field: Modular

    def __init__(self, design: Design, field: Modular, coordinates: Mapping[str, Fraction | int]) -> None:
        from flint import nmod

        self.field, self.coordinates, self._scalar = field, coordinates, nmod
        self._powers: dict[int, Any] = {}
        self.scalars = {key: self._residue(coordinates[key]) for key in design.model.parameters}
        calls = {"exp": lambda x: self._powers[int(x)], "expit": lambda x: 1 / (1 + self._powers[int(-x)])}
        self.arithmetic = Arithmetic(self._residue, calls)
        self._prepare(() if design.is_rational else design.distinct_entries)
        super().__init__(design, field, list(self.scalars.values()), self.arithmetic)

    def _residue(self, value: Fraction | int) -> Any:
        residue = self._scalar(value.numerator, self.field.prime)
        return residue if value.denominator == 1 else residue / self._scalar(value.denominator, self.field.prime)

    def _prepare(self, expressions: Iterable[Expression]) -> None:
        if (arguments := exponents(expressions)) is None:
            raise ModelError("log, sqrt and nested functions have no values modulo a prime.")
        prime = self.field.prime
        order = _rough_part(prime - 1)
        for argument in arguments:
            height = argument.evaluate({key: Fraction(self.coordinates[key]) for key in argument.names})
            if math.gcd(height.denominator, order) > 1:
                raise ZeroDivisionError("an exponent has no residue")
            exponent = height.numerator * pow(height.denominator, -1, order) % order * ((prime - 1) // order)
            key, power = self._residue(height), self._scalar(pow(7, exponent, prime), prime)
            self._powers[int(key)], self._powers[int(-key)] = power, 1 / power

    def evaluate(self, expressions: Sequence[Expression]) -> Array:
        self._prepare(expressions)
        return super().evaluate(expressions)


def sample_values(design: Design, rng: np.random.Generator, grid: int) -> dict[str, Fraction]:
    """The model's values, with random multiples of about 1/``grid`` for the rest: valid ones, if any are found."""
    missing = [key for key in design.model.parameters if key not in design.values]
    if not missing:
        return design.values
    rows = [block.rows.shape[1] for block in design.model.blocks if block.kind == "probabilities" and block.parameters]
    bounds, fallback = design.model.bounds, None
    for scale in [Fraction(1), Fraction(1, max([2, *rows]) - 1), Fraction(1, 64), Fraction(4), Fraction(64)] * 8:
        shares = (Fraction(k, grid) for k in rng.integers(grid // 8, grid - grid // 8, len(missing)).tolist())
        values = design.values | {
            key: _within(share, scale / design.covariate_sizes.get(key, 1), *bounds.get(key, (-math.inf, math.inf)))
            for key, share in zip(missing, shares, strict=True)
        }
        try:
            entries = design.parametrization.evaluate([float(values[key]) for key in design.model.parameters])
        except (ArithmeticError, ValueError):
            continue
        if all(_is_valid(block, design.parametrization.part(entries, block)) for block in design.model.blocks):
            return values
        fallback = fallback or values
    if fallback is None:
        raise ModelError("No point was found at which every entry is a real number. Give bounds or values.")
    return fallback


def _within(share: Fraction, scale: Fraction, lowest: float, highest: float) -> Fraction:
    if math.isinf(lowest):
        return share * scale if highest >= scale else Fraction(repr(highest)) - share * scale
    width = (
        scale if math.isinf(highest) else (Fraction(repr(highest)) - Fraction(repr(lowest))) * min(scale, Fraction(1))
    )
    return Fraction(repr(lowest)) + share * width


def _is_valid(block: Block, entries: np.ndarray) -> bool:
    if block.is_numeric or block.kind in ("real", "covariance"):
        return True
    signed = entries[~np.eye(len(entries), dtype=bool)] if block.kind == "rates" else entries
    return bool(np.all(signed >= 0) and (block.kind != "unit" or np.all(entries <= 1)))


def real_point(design: Design, field: Field, values: Mapping[str, Any]) -> Point:
    """The point with these values for all parameters, in floats or in balls."""
    arithmetic = getattr(field, "arithmetic", FLOATS)
    return Point(design, field, [arithmetic.number(values[key]) for key in design.model.parameters], arithmetic)
