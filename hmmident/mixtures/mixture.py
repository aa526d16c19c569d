"""Finite mixtures of normal, exponential, Rayleigh or equal-shape Gamma laws."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.mixtures.components import Components, gamma_components, log_sums, normal_components
from hmmident.results import count, plain

MAX_COMPONENTS = 10_000
# Within these limits no log-density overflows where a mixture has mass, which the allowance for the tails needs.
MAX_MAGNITUDE = 1e50
SHAPES = (1e-6, 1e9)
MIN_RELATIVE_SD = 1e-14
CELLS_AT_ONCE = 2**14

_PARAMETERS = {
    "normal": ("means", "sds"),
    "exponential": ("rates",),
    "rayleigh": ("scales",),
    "gamma": ("shape", "scales"),
}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Mixture:
    """A univariate mixture of one family. Build it with ``normal``, ``exponential``, ``rayleigh`` or ``gamma``.

    ``weights`` is a read-only array that sums to 1. A single number given for a parameter holds for every component.

    >>> mixture = Mixture.normal([0.25, 0.75], means=[0, 3], sds=1)
    >>> mixture
    Mixture.normal(weights=[0.25, 0.75], means=[0.0, 3.0], sds=[1.0, 1.0])
    >>> round(float(mixture.density(0)), 4)
    0.1031
    """

    family: str
    weights: np.ndarray
    _values: tuple[Any, ...]

    def __init__(self, family: str, weights: ArrayLike, *parameters: ArrayLike) -> None:
        if not isinstance(family, str) or family not in _PARAMETERS:
            known = ", ".join(_PARAMETERS)
            raise ModelError(f"The family {quoted(family)} is not one of {known}.{suggestion(family, _PARAMETERS)}")
        names = _PARAMETERS[family]
        if len(parameters) != len(names):
            raise ModelError(f"A mixture of the {family} family takes weights, then {' and '.join(names)}.")
        shares = _weights(weights)
        values = tuple(_parameter(name, given, len(shares)) for name, given in zip(names, parameters, strict=True))
        if family == "normal" and (lost := values[1] < MIN_RELATIVE_SD * np.abs(values[0])).any():
            raise ModelError(
                f"sds[{lost.argmax()}] is below {MIN_RELATIVE_SD:g} times its mean, too narrow for floating point. "
                "Subtract a common offset from all the means, which changes no entropy or divergence."
            )
        self.__dict__.update(family=family, weights=shares, _values=values)

    @classmethod
    def normal(cls, weights: ArrayLike, means: ArrayLike, sds: ArrayLike) -> "Mixture":
        """Normal components with the given means and standard deviations."""
        return cls("normal", weights, means, sds)

    @classmethod
    def exponential(cls, weights: ArrayLike, rates: ArrayLike) -> "Mixture":
        """Components with density ``rate * exp(-rate * x)``."""
        return cls("exponential", weights, rates)

    @classmethod
    def rayleigh(cls, weights: ArrayLike, scales: ArrayLike) -> "Mixture":
        """Components with density ``x / scale**2 * exp(-x**2 / (2 * scale**2))``."""
        return cls("rayleigh", weights, scales)

    @classmethod
    def gamma(cls, weights: ArrayLike, shape: ArrayLike, scales: ArrayLike) -> "Mixture":
        """Components of one shape, with density proportional to ``x**(shape - 1) * exp(-x / scale)``."""
        return cls("gamma", weights, shape, scales)

    @property
    def parameters(self) -> dict[str, Any]:
        """The components' parameters, under the names that the family's constructor gives them."""
        return dict(zip(_PARAMETERS[self.family], self._values, strict=True))

    @cached_property
    def components(self) -> Components:
        """The components in the form that envelopes and quadrature work on."""
        if self.family == "normal":
            return normal_components(self.weights, *self._values)
        return gamma_components(self.weights, *self._as_gamma())

    def component_log_densities(self, x: ArrayLike) -> np.ndarray:
        """``log(weight * density)`` of each component at ``x``, along a new last axis."""
        points = real_numbers("x", x)[..., None]
        values = np.full((*points.shape[:-1], len(self)), -np.inf)
        values[..., self.components.indices] = self.row_log_densities(points, slice(None))
        return values

    def row_log_densities(self, points: np.ndarray, rows: Any) -> np.ndarray:
        """``log(weight * density)`` of ``rows`` of ``components`` at ``points``, broadcast together."""
        if self.family == "normal":
            return self.components.log_densities(points, rows)[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            found = self.components.log_densities(np.log(points), rows)[0] - np.log(points)
            if (points == 0).any():
                found = np.where(points == 0, self._log_densities_at_zero()[rows], found)
        return np.where((points < 0) | (points == np.inf), -np.inf, found)

    def log_density(self, x: ArrayLike) -> np.ndarray:
        """The logarithm of the density at ``x``, accurate far into the tails."""
        points = real_numbers("x", x)
        blocks = np.array_split(points.reshape(-1, 1), 1 + points.size * len(self) // CELLS_AT_ONCE)
        sums = [log_sums(self.row_log_densities(block, slice(None))) for block in blocks]
        return np.concatenate(sums).reshape(points.shape)[()]

    def density(self, x: ArrayLike) -> np.ndarray:
        """The density at ``x``."""
        return np.exp(self.log_density(x))

    def sample(self, size: int, rng: np.random.Generator | int | None = None) -> np.ndarray:
        """``size`` independent draws."""
        rng = np.random.default_rng(rng)
        drawn = rng.choice(len(self), size, p=self.weights)
        if self.family == "normal":
            return rng.normal(self._values[0][drawn], self._values[1][drawn])
        shape, scales, power = self._as_gamma()
        return scales[drawn] * rng.standard_gamma(shape, size) ** (1 / power)

    def to_dict(self) -> dict[str, Any]:
        """The family, weights and parameters in JSON's types."""
        return plain({"family": self.family, "weights": self.weights, **self.parameters})

    def _as_gamma(self) -> tuple[float, np.ndarray, int]:
        """The shape, scales and power for which ``(x / scale) ** power`` has the standard Gamma law."""
        if self.family == "exponential":
            return 1.0, 1 / self._values[0], 1
        if self.family == "rayleigh":
            return 1.0, math.sqrt(2) * self._values[0], 2
        return self._values[0], self._values[1], 1

    def _log_densities_at_zero(self) -> np.ndarray:
        shape, scales, power = self._as_gamma()
        if shape * power != 1:
            return np.full(len(self.components.indices), math.copysign(math.inf, 1 - shape * power))
        return (np.log(self.weights) - np.log(scales))[self.components.indices]

    def __len__(self) -> int:
        return len(self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, (self.family, self.weights, *self._values)

    def __repr__(self) -> str:
        if len(self) > 12:
            return f"<Mixture of {count(len(self), self.family + ' component')}>"
        arguments = ", ".join(f"{name}={value}" for name, value in self.to_dict().items() if name != "family")
        return f"Mixture.{self.family}({arguments})"


def checked_mixture(name: str, value: object) -> Mixture:
    """``value``, if it is a mixture."""
    if not isinstance(value, Mixture):
        raise ModelError(
            f"{name} must be a Mixture, not a {type(value).__name__}. "
            "Build one with Mixture.normal(weights, means, sds), .exponential, .rayleigh or .gamma."
        )
    return value


def real_numbers(name: str, given: ArrayLike) -> np.ndarray:
    try:
        if np.asarray(given).dtype.kind in "iufO":
            return np.array(given, dtype=float)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ModelError(f"{name} must be real numbers, not {quoted(given)}.")


def _vector(name: str, given: ArrayLike, least: float, most: float) -> np.ndarray:
    """One number a component. Columns, as scikit-learn and hmmlearn keep them, are accepted."""
    values = real_numbers(name, given)
    if not values.size or values.size not in (1, *values.shape):
        raise ModelError(f"{name} has shape {values.shape}. Give one number for each component of a univariate law.")
    values = values.ravel()
    if not (valid := (least <= values) & (values <= most)).all():
        index = valid.argmin()
        raise ModelError(f"{name}[{index}] is {values[index]:g}. It must lie between {least:g} and {most:g}.")
    values.flags.writeable = False
    return values


def _weights(given: ArrayLike) -> np.ndarray:
    weights = _vector("weights", given, 0.0, MAX_MAGNITUDE)
    if len(weights) > MAX_COMPONENTS:
        raise ModelError(f"The mixture has {len(weights):,} components; the limit is {MAX_COMPONENTS:,}. Merge some.")
    total = math.fsum(weights.tolist())
    if abs(total - 1) <= 2.0**-52:  # Rescaling could not do better, and a copy must keep the same weights.
        return weights
    if abs(total - 1) > 1e-6:
        decimals = next((n for n in range(16) if (weights.round(n) == weights).all()), 16)
        if abs(total - 1) > min(0.02, len(weights) * 10.0**-decimals / 2):
            raise ModelError(f"The weights sum to {total:.9g}, not 1. Divide counts or percentages by their sum.")
    weights = weights / total
    weights.flags.writeable = False
    return weights


def _parameter(name: str, given: ArrayLike, size: int) -> Any:
    limits = {"shape": SHAPES, "means": (-MAX_MAGNITUDE, MAX_MAGNITUDE)}.get(name, (1 / MAX_MAGNITUDE, MAX_MAGNITUDE))
    values = _vector(name, given, *limits)
    if len(values) not in (1, size):
        raise ModelError(f"There are {len(values):,} {name} for {count(size, 'weight')}. Give one for each component.")
    if name != "shape":
        return values if len(values) == size else np.broadcast_to(values, size)
    if (values != values[0]).any():
        raise ModelError("The components of a Gamma mixture must share one shape. Give a single number.")
    return float(values[0])
