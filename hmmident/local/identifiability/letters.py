"""Random linear functionals of one observation: the weighted letters of which weighted words are made.

Each is the total mass plus ``spread`` times a random functional, so a spread of 0 leaves the observation unseen.
Channels multiply, and such products span all functionals, so 2^marks letters are never listed. Distinct normal,
Poisson and exponential densities and their derivatives are linearly independent, so each gets a random value of its
own. Finite laws need not be independent, and go through their generating functions.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import CLEAR_GAP
from hmmident.algebra.modular import Modular, ModularArray
from hmmident.local.identifiability.points import Point
from hmmident.models.blocks import Block
from hmmident.models.densities import channels, largest_count
from hmmident.models.laws import FINITE, Law
from hmmident.models.precision import Precision


def draw(field: Field, shape: Any, rng: np.random.Generator) -> Array:
    """Uniform residues, or real numbers between -1 and 1."""
    return field.uniform(shape, rng) if isinstance(field, Modular) else field.array(rng.uniform(-1, 1, shape))


def leaves(law: Law) -> Iterator[Law]:
    if not law.parts:
        yield law
    for part in law.parts:
        yield from leaves(part)


class Reading(NamedTuple):
    """The functionals' values on a law, and their derivatives: for each block, a column for each entry."""

    value: Array
    slopes: list[tuple[Block, Array]]


class Ties:
    """Tells which parameters of laws are equal: exactly, or for floats to within their rounding."""

    def __init__(self, precision: Precision | None = None) -> None:
        self._precision = precision
        self._seen: dict[Hashable, list[float]] = {}
        self.doubtful = False
        """Whether two values were taken as equal that rounding does not quite explain."""

    def label(self, role: Hashable, value: Array, magnification: Any = 1.0) -> Hashable:
        if self._precision is None:
            return value.item() if isinstance(value, ModularArray) else value.mid().str(60, radius=False)
        seen, value = self._seen.setdefault(role, []), float(value)
        error = 2 * max(self._precision.absolute * float(magnification), self._precision.relative * abs(value))
        nearest = min(seen, key=lambda other: abs(other - value), default=math.inf)
        if abs(nearest - value) > CLEAR_GAP / 3 * error:
            seen.append(value)
            return value
        self.doubtful |= bool(abs(nearest - value) > error)
        return nearest


class Functionals:
    """One random functional for each entry of ``spread``, to be applied to each of ``laws``."""

    def __init__(self, point: Point, laws: tuple[Law, ...], spread: Array, rng: np.random.Generator, ties: Ties):
        self._point, self._field, self._rng, self._ties = point, point.field, rng, ties
        self._known: dict[Hashable, Array] = {}
        self._spread = spread if point.field.exact else spread / math.sqrt(len(laws[0].coordinates))
        finite = [leaf for law in laws for leaf in leaves(law) if leaf.family in FINITE]
        self._largest = int(max([1, *map(largest_count, finite)]))

    def read(self, law: Law, first: int = 0) -> Reading:
        """The functionals on a law of the coordinates from ``first`` on."""
        if law.family == "independent":
            return _product([self.read(part, first + columns.start) for part, columns in channels(law)])
        if law.family == "mixture":
            return self._mixture(law, first)
        if law.family in FINITE:
            return self._finite(law, first)
        if law.family in ("normal", "multivariate_normal"):
            return self._normal(law, first)
        rate = law.parameters["rate"]
        role = (law.family, first)
        value = 1 + self._noise((role, self._ties.label(role, self._entries(rate)[0])))
        return Reading(value, [(rate, (value * self._noise(role))[:, None])])

    def _entries(self, block: Block) -> Array:
        return self._point.block(block).reshape(-1)

    def _remembered(self, key: Hashable, make: Callable[[], Array]) -> Array:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _noise(self, key: Hashable) -> Array:
        return self._remembered(key, lambda: self._spread * draw(self._field, len(self._spread), self._rng))

    def _mixture(self, law: Law, first: int) -> Reading:
        block, parts = law.parameters["weights"], [self.read(part, first) for part in law.parts]
        weights, values = self._entries(block), np.stack([part.value for part in parts], axis=1)
        slopes = [(inner, slope * weights[k]) for k, part in enumerate(parts) for inner, slope in part.slopes]
        return Reading(values @ weights, [(block, values), *slopes])

    def _normal(self, law: Law, first: int) -> Reading:
        # As in the generating function exp(t.mean + t.covariance.t / 2), derivatives multiply by polynomials in t.
        # That keeps a diagonal covariance equal to a product of normal channels.
        mean, width = law.parameters.values()
        means, widths, size = self._entries(mean), self._entries(width), len(law.coordinates)
        variances = (widths * widths if law.family == "normal" else widths).reshape(size, size)
        magnification = 2 * widths[0] if law.family == "normal" else 1.0
        value: Any = 1
        for a in range(size):
            role = ("normal", first + a)
            centre = self._ties.label((role, "mean"), means[a])
            variance = self._ties.label((role, "variance"), variances[a, a], magnification)
            value = value * (1 + self._noise((role, centre, variance)))
            for b in range(a):
                pair = ("covariance", first + a, first + b)
                if self._ties.label(pair, variances[a, b] * 0) != (label := self._ties.label(pair, variances[a, b])):
                    value = value * (1 + self._noise((pair, label)) / size)
        t = np.stack([self._noise(("normal", first + a)) for a in range(size)], axis=1)
        by_mean = value[:, None] * t
        by_variance = (by_mean[:, :, None] * t[:, None, :]).reshape(len(t), -1)
        return Reading(
            value, [(mean, by_mean), (width, by_variance * 2 * widths if law.family == "normal" else by_variance)]
        )

    def _finite(self, law: Law, first: int) -> Reading:
        (block,) = law.parameters.values()
        z, entries = self._remembered(("count", first), self._argument), self._entries(block)
        if law.family == "categorical":
            slopes = self._remembered(("powers", first, len(entries)), lambda: _powers(z, len(entries)))
            value = slopes @ entries
        else:
            base = 1 + (z - 1) * entries[0]
            lower = _power(base, law.trials - 1)
            value, slopes = lower * base, (lower * (z - 1) * law.trials)[:, None]
        weight = self._noise(("weight", first))
        if not self._field.exact:
            value, slopes = value.real + value.imag, slopes.real + slopes.imag
        return Reading(1 + weight * value, [(block, weight[:, None] * slopes)])

    def _argument(self) -> Array:
        """Where generating functions are read. Floats stay on the unit circle, near 1 for laws of many trials."""
        size = len(self._spread)
        if self._field.exact:
            return draw(self._field, size, self._rng)
        narrowing = self._largest ** -self._rng.uniform(-0.5, 0.7, size).clip(0)
        return np.exp(1j * np.pi * self._rng.uniform(-1, 1, size) * narrowing)


def _product(parts: list[Reading]) -> Reading:
    before, after = [parts[0].value * 0 + 1], [parts[0].value * 0 + 1]
    for part, mirrored in zip(parts, reversed(parts), strict=True):
        before.append(before[-1] * part.value)
        after.append(after[-1] * mirrored.value)
    others = [(before[k] * after[-2 - k])[:, None] for k in range(len(parts))]
    slopes = [(block, slope * rest) for part, rest in zip(parts, others, strict=True) for block, slope in part.slopes]
    return Reading(before[-1], slopes)


def _power(base: Array, exponent: int) -> Array:
    if not exponent:
        return base * 0 + 1
    half = _power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _powers(z: Array, count: int) -> Array:
    powers = (z * 0 + 1)[:, None]
    while powers.shape[1] < count:
        powers = np.concatenate([powers, powers * (powers[:, -1] * z)[:, None]], axis=1)
    return powers[:, :count]
