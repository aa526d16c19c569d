"""Entropies of mixtures in 40-digit arithmetic, from the textbook densities and sharing no code with the package."""

from functools import cache
from itertools import combinations, pairwise

import numpy as np
from mpmath import MPContext
from mpmath.calculus.quadrature import GaussLegendre

from hmmident.mixtures import Mixture

mp = MPContext()
mp.dps = 40


@cache
def _rule():
    return GaussLegendre(mp).calc_nodes(3, mp.prec)


def _terms(mixture):
    """Each weighted log-density as (c, a, b, p): c - b (x - a)^2 if p is 0, else c + a log x - b x^p."""
    given = {name: np.broadcast_to(values, len(mixture)).tolist() for name, values in mixture.parameters.items()}
    total = mp.fsum(mixture.weights.tolist())
    for weight, *values in zip(mixture.weights.tolist(), *given.values(), strict=True):
        first, last, share = mp.mpf(values[0]), mp.mpf(values[-1]), mp.log(weight / total)
        if weight:
            yield {
                "normal": lambda mean, sd, c: (c - mp.log(sd * mp.sqrt(2 * mp.pi)), mean, 1 / (2 * sd**2), 0),
                "exponential": lambda rate, _, c: (c + mp.log(rate), 0, rate, 1),
                "rayleigh": lambda scale, _, c: (c - 2 * mp.log(scale), 1, 1 / (2 * scale**2), 2),
                "gamma": lambda k, scale, c: (c - mp.loggamma(k) - k * mp.log(scale), k - 1, 1 / scale, 1),
            }[mixture.family](first, last, share)


def _log_density(terms, t):
    """At x = t for normal terms and x = exp(t) for the others."""
    if power := terms[0][3]:
        raised = mp.exp(power * t)
        values = [c + a * t - b * raised for c, a, b, _ in terms]
    else:
        values = [c - b * (t - a) ** 2 for c, a, b, _ in terms]
    top = max(values)
    near = [value - top for value in values if value - top > -90]
    return top + mp.log(mp.fsum(map(mp.exp, near))) if len(near) > 1 else top


def _landmarks(terms):
    """Points that spread out from each component's mode until its mass is spent."""
    for _, a, b, p in terms:
        if not p:
            yield from (a + z / mp.sqrt(2 * b) for z in (-13, -6, -2, 2, 6, 13))
            continue
        shape = mp.mpf(a + 1) / p
        for side in (-1, 1):
            v = side * min(1, 1 / mp.sqrt(shape))
            while shape * (mp.expm1(v / 2) - v / 2) < 85:
                yield (mp.log(shape / b) + v) / p
                v *= 2


def _kinks(terms):
    """Points that close in on each place where the largest component changes."""
    for (c, a, b, p), (other_c, other_a, other_b, _) in combinations(terms, 2):
        if p:
            raised = (c - other_c) / (b - other_b) if b != other_b else 0
            crossings = [(mp.log(raised) / p, p * (c - other_c))] if raised > 0 else []
        else:
            apart = other_a - a
            square, linear, constant = other_b - b, -2 * other_b * apart, c - other_c + other_b * apart**2
            if square:
                slope = mp.sqrt(max(linear**2 - 4 * square * constant, 0))
                crossings = [(a + (side * slope - linear) / (2 * square), slope) for side in (-1, 1) if slope]
            else:
                crossings = [(a - constant / linear, linear)] if linear else []
        for t, slope in crossings:
            if _log_density(terms, t) - _log_density([(c, a, b, p)], t) < 40:
                yield from (t + step / slope for step in (-70, -10, 0, 10, 70))


def _adaptive(function, start, stop, whole=None):
    def gauss(left, right):
        centre, half = (left + right) / 2, (right - left) / 2
        return half * mp.fsum(weight * function(centre + half * node) for node, weight in _rule())

    whole, middle = gauss(start, stop) if whole is None else whole, (start + stop) / 2
    left, right = gauss(start, middle), gauss(middle, stop)
    if abs(left + right - whole) < 1e-15 * (1 + abs(whole)):
        return left + right
    return _adaptive(function, start, middle, left) + _adaptive(function, middle, stop, right)


def true_entropies(first, second):
    """The entropy of ``first`` and its cross-entropy with ``second``."""
    f, g = list(_terms(first)), list(_terms(second))

    def integrand(t):  # Both integrals at once, as the parts of a complex number.
        log_f = _log_density(f, t)
        return -mp.exp(log_f + (t if f[0][3] else 0)) * mp.mpc(log_f, _log_density(g, t))

    own = list(_landmarks(f))
    start, stop = min(own), max(own)
    cuts = sorted({t for t in (*own, *_landmarks(g), *_kinks(f), *_kinks(g)) if start <= t <= stop})
    total = mp.fsum(_adaptive(integrand, *ends) for ends in pairwise(cuts))
    return total.real, total.imag


def random_mixture(rng, family, size, decades=1.0):
    """Scales spread over ``decades`` either way, and so do weights and shapes."""
    weights, scales = 10 ** rng.uniform(-decades, decades, (2, size))
    leading = {"normal": [rng.normal(0, 3, size)], "gamma": [10 ** rng.uniform(-1, 1) * 10 ** (decades / 4)]}
    return Mixture(family, weights / weights.sum(), *leading.get(family, []), scales)
