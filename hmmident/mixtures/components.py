"""Weighted components in the one form that all four families share, and how two of them compare.

Normal components live on s = x. The others live on s = log x, where they have no singularity and the same
divergences. With ``v = rate * (s - location)``, the logarithm of a weighted density on s is

    height - v**2 / 2                    normal, marked by shape 0
    height - shape * (exp(v) - 1 - v)    Gamma; exponential at shape 1; Rayleigh at shape 1 and rate 2
"""

import math
from typing import Any, NamedTuple

import numpy as np

ROUNDING = 2.0**-52
"""What one rounding is charged: twice the most that IEEE arithmetic can lose."""

TAIL_EXPONENT = 1800.0
"""Each tail beyond ``Components.span`` has a mass below ``exp(-TAIL_EXPONENT)``."""

# The columns of ``Components.table``. The last two bound, in roundings, the errors of the first two.
HEIGHT, LOCATION, RATE, HEIGHT_ERROR, LOCATION_ERROR = range(5)


def log_component(offset: Any, width: float, row: Any, shape: float) -> tuple[Any, Any, Any]:
    """A weighted log-density at ``offset`` from its location, its slope, and a bound on the value's rounding error.

    ``offset`` may have been computed by way of a point ``width`` away. ``row`` is a row of a table, or with arrays
    of offsets its transpose; the compiled quadrature runs this same function.
    """
    scaled = offset * row[RATE]
    if shape > 0:
        growth = np.expm1(scaled)
        drop, slope = shape * (growth - scaled), -shape * growth * row[RATE]
    else:
        drop, slope = 0.5 * scaled * scaled, -scaled * row[RATE]
    displacement = 4 * np.abs(offset) + 4 * width + row[LOCATION_ERROR]
    return row[HEIGHT] - drop, slope, ROUNDING * (np.abs(slope) * displacement + 3 * drop + row[HEIGHT_ERROR])


def log_sums(values: np.ndarray) -> np.ndarray:
    """``log(sum(exp(values)))`` of each row, which may hold either infinity."""
    top = values.max(axis=1)
    with np.errstate(invalid="ignore"):
        shares = np.exp(np.maximum(values - top[:, None], -700.0))  # underflow is slow
        return np.where(np.isinf(top), top, top + np.log(shares.sum(axis=1)))


class Components(NamedTuple):
    """The components of positive weight, from the narrowest to the widest and then from left to right."""

    table: np.ndarray
    shape: float
    indices: np.ndarray
    """Each row's position in the user's mixture."""

    def span(self) -> tuple[float, float]:
        """An interval that holds all the mass that matters, by Chernoff's bound."""
        if self.shape:
            excess = TAIL_EXPONENT / self.shape
            left = excess + math.sqrt(2 * excess)
            right = math.log1p(left)
        else:
            left = right = math.sqrt(2 * TAIL_EXPONENT)
        locations, rates = self.table[:, LOCATION], self.table[:, RATE]
        return float((locations - left / rates).min()), float((locations + right / rates).max())

    def log_densities(self, points: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """The weighted log-densities on s of ``rows`` at ``points``, broadcast together, and their rounding errors."""
        columns = self.table.T[:, rows]
        with np.errstate(over="ignore", invalid="ignore"):
            values, _, errors = log_component(points - columns[LOCATION], 0.0, columns, self.shape)
        return values, errors

    def winning_interval(self, first: Any, second: Any, bonus: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the interval on which row ``first``, raised by ``bonus``, is above the later row ``second``."""
        inner, outer = self.table.T[:, first], self.table.T[:, second]
        lead = inner[HEIGHT] - outer[HEIGHT] + bonus
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.shape:
                distance = inner[RATE] * (outer[LOCATION] - inner[LOCATION])
                stop = np.log((lead / self.shape + distance) / -np.expm1(-distance))
                start, exists = np.full_like(stop, -np.inf), lead / self.shape + distance > 0
            else:
                # In the narrower one's units, so that a spike inside a wide component is not rounded away.
                ratio, distance, curvature = _in_units_of(inner, outer)
                discriminant = distance**2 + 2 * curvature * lead
                pivot = ratio * distance + np.copysign(np.sqrt(discriminant), distance)
                roots = pivot / curvature, -(2 * lead + distance**2) / pivot
                start, stop, exists = np.minimum(*roots), np.maximum(*roots), discriminant > 0
        everywhere = _parallel(inner, outer) & (lead >= 0)
        start = np.where(everywhere, -np.inf, np.where(exists, inner[LOCATION] + start / inner[RATE], np.inf))
        return start, np.where(everywhere | ~exists, np.inf, inner[LOCATION] + stop / inner[RATE])

    def log_ratio_ranges(self, starts: np.ndarray, stops: np.ndarray, rows: np.ndarray) -> tuple[Any, Any]:
        """Bounds, rounded outwards, on log(component / component ``rows[slab]``), indexed by slab and component."""
        starts, stops, rows = starts[:, None], stops[:, None], rows[:, None]
        (left, left_error), (right, right_error) = self._log_ratios(starts, rows), self._log_ratios(stops, rows)
        least = np.minimum(left - left_error, right - right_error)
        most = np.maximum(left + left_error, right + right_error)
        if self.shape:  # These ratios are monotonic.
            return least, most
        others = np.arange(len(self.table))
        inner, outer = self.table.T[:, np.minimum(rows, others)], self.table.T[:, np.maximum(rows, others)]
        ratio, distance, curvature = _in_units_of(inner, outer)
        with np.errstate(divide="ignore", invalid="ignore"):
            shift = ratio * distance / curvature / inner[RATE]
            vertex, doubt = inner[LOCATION] + shift, ROUNDING * (np.abs(inner[LOCATION]) + 12 * np.abs(shift))
            inside = (curvature > 0) & (starts <= vertex + doubt) & (vertex - doubt <= stops)
            peak = inner[HEIGHT] - outer[HEIGHT] + distance**2 / (2 * curvature) * (1 + 12 * ROUNDING)
        peak += ROUNDING * (inner[HEIGHT_ERROR] + outer[HEIGHT_ERROR])
        return np.where(inside & (others > rows), -peak, least), np.where(inside & (others < rows), peak, most)

    def _log_ratios(self, points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each log-ratio to ``rows`` at ``points``, or its limit at an infinite one, and its rounding error."""
        own, other = self.table.T[:, rows], self.table.T[:, None, :]
        lead, apart = other[HEIGHT] - own[HEIGHT], other[LOCATION] - own[LOCATION]
        if self.shape:
            limit = np.where(points > 0, np.copysign(np.inf, apart), lead - self.shape * own[RATE] * apart)
        else:
            limit = np.copysign(
                np.inf, np.where(own[RATE] == other[RATE], apart * np.sign(points), own[RATE] - other[RATE])
            )
        finite = np.where(np.isfinite(points), points, 0.0)
        values, errors = self.log_densities(finite, slice(None))
        own_values, own_errors = self.log_densities(finite, rows)
        # Parallel components differ by a constant, however far out and imprecise their values are.
        parallel = _parallel(own, other)
        direct = np.isfinite(points) & ~parallel
        with np.errstate(invalid="ignore"):
            ratios = np.where(direct, values - own_values, np.where(parallel, lead, limit))
        return ratios, np.where(direct, errors + own_errors, ROUNDING * (own[HEIGHT_ERROR] + other[HEIGHT_ERROR]))


def _parallel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[LOCATION] == second[LOCATION]) & (first[RATE] == second[RATE])


def _in_units_of(inner: np.ndarray, outer: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``ratio``, ``distance`` and ``1 - ratio**2`` of two normals, where outer's v is ``ratio * v + distance``."""
    curvature = (inner[RATE] - outer[RATE]) * (inner[RATE] + outer[RATE]) / inner[RATE] ** 2
    return outer[RATE] / inner[RATE], (inner[LOCATION] - outer[LOCATION]) * outer[RATE], curvature


def normal_components(weights: np.ndarray, means: np.ndarray, sds: np.ndarray) -> Components:
    """Normal components on s = x."""
    log_sds = np.log(sds)
    peaks = -log_sds - 0.5 * math.log(2 * math.pi)
    return _weighted(weights, [peaks, means, 1 / sds, 5 * np.abs(log_sds) + 8, np.zeros_like(sds)], 0.0)


def gamma_components(weights: np.ndarray, shape: float, scales: np.ndarray, power: int) -> Components:
    """Components on s = log x for which ``(x / scale) ** power`` has the standard Gamma law."""
    peak, modes = math.log(power) + _log_gamma_peak(shape), np.log(scales * shape ** (1 / power))
    mode_errors = 2 * np.abs(modes) + 3
    return _weighted(weights, np.broadcast_arrays(peak, modes, power, 5 * abs(peak) + 24, mode_errors), shape)


def _weighted(weights: np.ndarray, columns: Any, shape: float) -> Components:
    order = np.lexsort((columns[LOCATION], -columns[RATE]))
    order = order[weights[order] > 0]
    table, log_weights = np.array(columns).T[order], np.log(weights[order])
    table[:, HEIGHT] += log_weights
    table[:, HEIGHT_ERROR] -= 4 * log_weights
    return Components(np.ascontiguousarray(table), shape, order)


def _log_gamma_peak(shape: float) -> float:
    """``shape * log(shape) - shape - lgamma(shape)``, without the cancellation of that formula."""
    if shape < 10:
        return math.log(shape**shape * math.exp(-shape) / math.gamma(shape))
    stirling = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
    return 0.5 * math.log(shape / (2 * math.pi)) - sum(c / shape ** (2 * n + 1) for n, c in enumerate(stirling))
