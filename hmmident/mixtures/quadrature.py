"""Gauss-Legendre quadrature of ``f * (log f - log g)`` and its relatives, with a proved remainder.

On a slab, log g is its largest component's log-density, an entire function, plus the residual
``log(sum of the ratios to that component)``. Bounding the ratios on a Bernstein ellipse around the slab shows that
their sum keeps a positive real part there, so the residual is analytic and bounded, and the classical bound on the
error of Gauss quadrature applies. Slabs are halved until that bound is small. It looks at parameters, not at samples,
so no spike can hide between nodes.
"""

import math

import numpy as np
from flint import arb, ctx
from numba import njit

from hmmident.mixtures.components import LOCATION, LOCATION_ERROR, RATE, ROUNDING, log_component

ORDER = 24
MAX_SLABS = 2_000_000
_MAX_HALVINGS = 2100  # from the largest float to the smallest

# The ellipse with foci -1 and 1 whose semi-axes sum to _RHO. A function of modulus at most 1 inside it is
# integrated over [-1, 1] with an error of at most _GAUSS_ERROR.
_RHO = 2.4
_MAJOR, _MINOR = (_RHO + 1 / _RHO) / 2, (_RHO - 1 / _RHO) / 2
_GAUSS_ERROR = 64 / 15 * _RHO ** (2 - 2 * ORDER) / (_RHO**2 - 1)

# Components this far below another throughout a slab are dropped there: all of them together are below one rounding.
_NEGLIGIBLE = -50.0

# The exponential at steps of 1 / _STEPS, from 0 down to _NEGLIGIBLE.
_STEPS = 64.0
_SHARES = np.array([math.exp(-index / _STEPS) for index in range(1 - int(_STEPS * _NEGLIGIBLE))])

# The columns that ``_expand`` appends to a table: on the ellipse, a log-density is VALUE + SLOPE * t plus a term
# of modulus at most BEND. The last two bound the rounding errors of the first and of the other two.
_VALUE, _SLOPE, _BEND, _VALUE_ERROR, _SWING_ERROR = range(5, 10)

_compiled = njit(cache=True, nogil=True, error_model="numpy")
_inlined = njit(inline="always", error_model="numpy")
_log_component = _inlined(log_component)


def gauss_legendre() -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1], correctly rounded: NumPy's weights are off by many units in the last place."""
    with ctx.workprec(128):
        rule = [arb.legendre_p_root(ORDER, index, weight=True) for index in range(ORDER)]
        return np.array([float((1 - root) / 2) for root, _ in rule]), np.array([float(w / 2) for _, w in rule])


_NODES, _WEIGHTS = gauss_legendre()


@_compiled
def _expand(table: np.ndarray, size: int, shape: float, start: float, half: float) -> int:
    """Expand each component about a slab's centre, and return the row of the largest; -1 if something overflows."""
    reach, largest = _MAJOR * half, 0
    for index in range(size):
        row = table[index]
        offset, turn = (start - row[LOCATION]) + half, reach * row[RATE]
        value, slope, error = _log_component(offset, half, row, shape)
        roundings = 8.0
        if shape > 0:
            # exp(turn) - 1 - turn, scaled by exp(-turn) so that a long slab in the left tail does not overflow.
            excess = -math.expm1(-turn) - turn * math.exp(-turn) if turn > 1 else 0.5 * turn * turn
            bend = shape * math.exp(offset * row[RATE] + turn) * excess
            roundings += row[RATE] * (4 * abs(offset) + 4 * reach + row[LOCATION_ERROR])
        else:
            bend = 0.5 * turn * turn
        swing = abs(slope) * reach + bend
        if not abs(value) + swing < 1e290:
            return -1
        row[_VALUE], row[_SLOPE], row[_BEND] = value, slope, bend
        row[_VALUE_ERROR], row[_SWING_ERROR] = error, ROUNDING * roundings * swing
        if value > table[largest, _VALUE]:
            largest = index
    return largest


@_compiled
def _swing(row: np.ndarray, half: float) -> float:
    """How far an expanded log-density can be, on the ellipse, from its computed value at the centre."""
    return abs(row[_SLOPE]) * _MAJOR * half + row[_BEND] + row[_VALUE_ERROR] + row[_SWING_ERROR]


@_compiled
def _density_bounds(table: np.ndarray, size: int, half: float) -> tuple[float, float]:
    """Bounds on the modulus of the density on the slab, where its components are log-concave, and on the ellipse."""
    on_slab = on_ellipse = 0.0
    for index in range(size):
        row = table[index]
        on_slab += math.exp(row[_VALUE] + abs(row[_SLOPE]) * half + row[_VALUE_ERROR] + row[_SWING_ERROR])
        on_ellipse += math.exp(row[_VALUE] + _swing(row, half))
    return on_slab, on_ellipse


@_compiled
def _residual(table: np.ndarray, size: int, largest: int, half: float) -> tuple[int, float, bool]:
    """Bound the residual's modulus, and tell whether the bound holds on the whole ellipse or only on the slab.

    Moves the components that matter on this slab to the front of the table, and returns their number first.
    """
    _swap(table, 0, largest)
    top, kept = table[0], 1
    real_part, moduli, highest = 1.0, 1.0, 0.0
    for index in range(1, size):
        row = table[index]
        level, tilt = row[_VALUE] - top[_VALUE], abs(row[_SLOPE] - top[_SLOPE]) * half
        bend = abs(row[_BEND] - top[_BEND]) + row[_SWING_ERROR] + top[_SWING_ERROR]
        swing = tilt * _MAJOR + bend + row[_VALUE_ERROR] + top[_VALUE_ERROR]
        if level + swing < _NEGLIGIBLE:
            continue
        modulus, phase = math.exp(level + swing), tilt * _MINOR + bend
        real_part += math.cos(min(phase, math.pi)) * (math.exp(level - swing) if phase < math.pi / 2 else modulus)
        moduli, highest = moduli + modulus, max(highest, level + swing)
        _swap(table, kept, index)
        kept += 1
    bound = min(math.log(moduli), highest + math.log(kept))
    if kept > 1 and real_part > 0.1:
        return kept, max(bound, -math.log(real_part)) + math.pi / 2, True
    return kept, bound, False


@_compiled
def _swap(table: np.ndarray, first: int, second: int) -> None:
    if first != second:
        for column in range(table.shape[1]):
            table[first, column], table[second, column] = table[second, column], table[first, column]


@_inlined
def _share(level: float) -> float:
    """``exp(level)`` within three roundings, from ``_NEGLIGIBLE`` to 0. Unlike ``math.exp`` it runs in SIMD lanes."""
    index = np.uint32(0.5 - _STEPS * level)
    t = level + index / _STEPS
    return _SHARES[index] * (1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720)))))))


@_inlined
def _sample(row: np.ndarray, shape: float, start: float, width: float, values: np.ndarray, errors: np.ndarray) -> None:
    """Write a component's log-density at a slab's nodes, and the bounds on its rounding errors."""
    held = row[0], row[1], row[2], row[3], row[4]  # in registers, where the writes below cannot alias them
    for node in range(len(values)):
        step = width * _NODES[node]
        values[node], _, errors[node] = _log_component((start - held[LOCATION]) + step, step, held, shape)


@_compiled
def _log_densities(mixture: tuple, start: float, width: float, scratch: np.ndarray) -> np.ndarray:
    """A row of the log-density at a slab's nodes, and a row of bounds on their rounding errors."""
    table, size, shape = mixture
    values, errors, work = scratch[0], scratch[1], np.zeros((4, ORDER))
    top, total, weighted_error, worst_error = work[0], work[1], work[2], work[3]
    for index in range(size):
        _sample(table[index], shape, start, width, values[index], errors[index])
        for node in range(len(top)):
            top[node] = max(top[node], values[index, node]) if index else values[index, node]
    for index in range(size):
        for node in range(len(top)):
            level, error = values[index, node] - top[node], errors[index, node]
            share = _share(max(level, _NEGLIGIBLE)) * (level > _NEGLIGIBLE)
            total[node] += share
            weighted_error[node] += share * (error - ROUNDING * level)
            worst_error[node] = max(worst_error[node], error * (level + error > _NEGLIGIBLE))
    for node in range(ORDER):
        # A component's error counts in proportion to its share, as long as the shares themselves can be trusted.
        error = weighted_error[node] / total[node] if worst_error[node] < 1e-3 else worst_error[node]
        value = top[node] + math.log(total[node]) if size > 1 else top[node]
        work[0, node], work[1, node] = value, error + ROUNDING * (2 * size + 3 + abs(value)) * (size > 1)
    return work[:2]


@_compiled
def _gauss(f: np.ndarray, g: np.ndarray, own: float, jacobian: float, start: float, width: float) -> tuple:
    """The Gauss sum on one slab, from the ``_log_densities`` of ``f`` and ``g``, and a bound on its rounding error."""
    total = rounding = 0.0
    for node in range(ORDER):
        step = width * _NODES[node]
        log_f, f_error, log_g, g_error = f[0, node], f[1, node], g[0, node], g[1, node]
        factor = (own * log_f - log_g) + jacobian * (start + step)
        factor_error = own * f_error + g_error + jacobian * 4 * ROUNDING * (abs(start) + step)
        density = math.exp(log_f)
        largest = density * (1 + 2 * f_error) if f_error < 1 else math.exp(log_f + f_error)
        total += _WEIGHTS[node] * density * factor
        rounding += _WEIGHTS[node] * largest * (factor_error + (f_error + (ORDER + 10) * ROUNDING) * abs(factor))
    return width * total, width * rounding


@_compiled
def _remainder(f: tuple, g: tuple, own: float, jacobian: float, start: float, width: float) -> tuple:
    """Judge a slab without sampling it. ``f`` and ``g`` are (table, size, shape).

    Returns bounds on the Gauss sum's error and on the integral's modulus, the error below which halving would gain
    nothing against rounding, and how many components of each mixture matter.
    """
    half = width / 2
    f_largest, g_largest = _expand(f[0], f[1], f[2], start, half), _expand(g[0], g[1], g[2], start, half)
    if f_largest < 0 or g_largest < 0:
        return math.inf, math.inf, 0.0, f[1], g[1]
    f_size, f_residual, f_analytic = _residual(f[0], f[1], f_largest, half)
    g_size, g_residual, g_analytic = _residual(g[0], g[1], g_largest, half)
    f_top, g_top = f[0][0], g[0][0]
    on_slab, on_ellipse = _density_bounds(f[0], f_size, half)

    position = jacobian * (abs(start) + (1 + _MAJOR) * half)
    entire = abs(own * f_top[_VALUE] - g_top[_VALUE]) + own * _swing(f_top, half) + _swing(g_top, half) + position
    gauss, crude = half * _GAUSS_ERROR * on_ellipse, width * on_slab
    error = gauss * entire
    # With no proof of analyticity, a residual's integral and its Gauss sum still both lie in [0, crude * residual].
    error += own * f_residual * (gauss if f_analytic else crude) + g_residual * (gauss if g_analytic else crude)
    modulus = crude * (entire + own * f_residual + g_residual)

    noise = f_top[_VALUE_ERROR] + g_top[_VALUE_ERROR] + ROUNDING * position
    least_mass = half * math.exp(f_top[_VALUE] - _swing(f_top, half))
    # Noise above 1 hides which component is the largest, and leaves a residual of a few times the noise.
    floor = least_mass * noise * (32.0 if noise > 1 else 0.125)
    # Doubling covers the rounding of these bounds themselves. A NaN, from 0 * inf, proves nothing.
    return 2 * error if error >= 0 else math.inf, 2 * modulus if modulus >= 0 else math.inf, floor, f_size, g_size


@_compiled
def _widened(table: np.ndarray) -> np.ndarray:
    wide = np.empty((len(table), _SWING_ERROR + 1))
    for index in range(len(table)):
        for column in range(_VALUE):
            wide[index, column] = table[index, column]
    return wide


@_compiled
def integrate(
    f_table: np.ndarray,
    f_shape: float,
    g_table: np.ndarray,
    g_shape: float,
    own: float,
    jacobian: float,
    start: float,
    stop: float,
    tolerance: float,
) -> tuple[float, float, float, int]:
    """Integrate ``f * (own * log f - log g + jacobian * s)``, halving slabs whose remainder is above ``tolerance``.

    ``own`` and ``jacobian`` are 0 or 1. Returns the value, bounds on its remainder and on its rounding error, and the
    number of slabs.
    """
    f_rows, g_rows = _widened(f_table), _widened(g_table)
    scratch = np.empty((2, max(len(f_rows), len(g_rows)), ORDER))
    # The slabs still to do, the leftmost on top: where each stops, and how many components matter on it.
    pending = np.empty((_MAX_HALVINGS, 3))
    pending[0, 0], pending[0, 1], pending[0, 2] = stop, len(f_rows), len(g_rows)
    depth = slabs = 0
    total = lost = remainder = rounding = 0.0
    while depth >= 0:
        stop, f_size, g_size = pending[depth, 0], int(pending[depth, 1]), int(pending[depth, 2])
        width = stop - start
        error, modulus, floor, f_size, g_size = _remainder(
            (f_rows, f_size, f_shape), (g_rows, g_size, g_shape), own, jacobian, start, width
        )
        middle = start + width / 2
        if min(error, modulus) > max(tolerance, floor) and start < middle < stop and slabs < MAX_SLABS:
            pending[depth, 1], pending[depth, 2] = f_size, g_size
            depth += 1
            pending[depth, 0], pending[depth, 1], pending[depth, 2] = middle, f_size, g_size
            continue
        if modulus <= max(tolerance, error):
            remainder += modulus
        else:
            log_f = _log_densities((f_rows, f_size, f_shape), start, width, scratch)
            log_g = _log_densities((g_rows, g_size, g_shape), start, width, scratch)
            value, noise = _gauss(log_f, log_g, own, jacobian, start, width)
            # Compensated summation, so that the rounding does not grow with the number of slabs.
            updated = total + value
            lost += (total - updated) + value if abs(total) >= abs(value) else (value - updated) + total
            total, remainder, rounding = updated, remainder + error, rounding + noise
        start, depth, slabs = stop, depth - 1, slabs + 1
    return total + lost, remainder, rounding, slabs
