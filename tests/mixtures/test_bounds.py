import json
import math
import subprocess
import sys
from itertools import pairwise, product

import numpy as np
import pytest

from hmmident import ModelError
from hmmident.mixtures import Mixture, cross_entropy, entropy, envelope, kl_divergence
from tests.mixtures.oracle import mp, random_mixture, true_entropies

normal, exponential, rayleigh, gamma = Mixture.normal, Mixture.exponential, Mixture.rayleigh, Mixture.gamma
METHODS = ("quadrature", "adaptive", "combinatorial")
FAMILIES = ("normal", "exponential", "rayleigh", "gamma")
HALVES = [0.5, 0.5]

HARD = {
    "spike in the first": (normal([0.99, 0.01], [0, 0.7], [1, 1e-7]), normal(HALVES, [-1, 1], [1, 2])),
    "spike in the second": (normal(1, 0, 1), normal([0.7, 0.3], [0, 0.7], [1, 1e-6])),
    "spike below the ulp of its neighbour": (normal(HALVES, [0, 1], [1e-25, 1]), normal(HALVES, [0, 2], [3e-25, 1])),
    "equal variances": (normal(HALVES, [-1, 1], 1), normal([0.2, 0.5, 0.3], [-2, 0, 3], 1)),
    "variances an ulp apart": (normal(1, 0, 3), normal(HALVES, [-1, 1], [1, 1 + 2**-52])),
    "duplicates": (normal([0.25, 0.25, 0.5], [0, 0, 4], 1), normal([0.1, 0.9], [1, 1], 2)),
    "zero weights": (normal([0, 1], [50, 0], [1e-9, 1]), normal([0.5, 0, 0.5], [-1, 0, 1], 1)),
    "a weight of 1e-300 that rules": (normal(1, 60, 1), normal([1, 1e-300], [0, 60], 1)),
    "large means": (normal(HALVES, [1e6, 1e6 + 0.002], 1e-3), normal([0.3, 0.7], [1e6 - 0.001, 1e6], [1e-3, 2e-3])),
    "distant pairs": (normal(HALVES, [-1e6, 1e6], 1e-3), normal([0.1, 0.9], [-1e6, 1e6], 2e-3)),
    "far tails": (normal(1, 0, 1), normal(HALVES, [-40, 41], 1)),
    "rates over twelve decades": (exponential(HALVES, [1e-6, 1e6]), exponential([0.2, 0.3, 0.5], [3e-6, 1, 1e5])),
    "shape far below 1": (gamma(HALVES, 0.01, [1, 1e4]), gamma([0.3, 0.7], 0.02, [0.1, 3e3])),
    "shape in the hundreds": (gamma(HALVES, 400, [0.01, 0.012]), gamma([0.3, 0.7], 700, [0.005, 0.008])),
    "Rayleigh from Gamma": (gamma(HALVES, 0.5, [1, 3]), rayleigh([0.4, 0.6], [0.5, 2])),
    "exponential from Rayleigh": (rayleigh(HALVES, [1, 30]), exponential([0.4, 0.6], [0.1, 2])),
}
RANDOM = {
    f"{family} {seed}": tuple(random_mixture(np.random.default_rng([seed, size]), family, size, 0.7) for size in (3, 4))
    for family, seed in product(FAMILIES, range(2))
}


@pytest.mark.parametrize("name", HARD | RANDOM)
def test_every_method_encloses_the_true_value(name):
    first, second = (HARD | RANDOM)[name]
    own, cross = true_entropies(first, second)
    for function, mixtures, value in (
        (entropy, [first], own),
        (cross_entropy, [first, second], cross),
        (kl_divergence, [first, second], cross - own),
    ):
        refined, adaptive, combinatorial = (function(*mixtures, method=method) for method in METHODS)
        assert value in refined and refined.converged and refined.gap <= 1e-10
        assert value in adaptive and value in combinatorial
        assert combinatorial.lower - 1e-9 <= adaptive.lower and adaptive.upper <= combinatorial.upper + 1e-9
        assert combinatorial.gap <= sum(math.log(len(mixture)) for mixture in mixtures) + 1e-9
        for gap in (1e3, 1e-2, 1e-300):
            assert value in function(*mixtures, gap=gap)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [1e-5, 0.3, 1, 9.99, 10, 250, 1e7])
def test_entropy_of_one_gamma(shape, method):
    k = mp.mpf(shape)
    value = k + mp.log(3) + mp.loggamma(k) + (1 - k) * mp.digamma(k)
    bounds = entropy(gamma(1, shape, 3), method=method)
    assert value in bounds and bounds.gap < 1e-9 * (1 + abs(value))


@pytest.mark.parametrize("method", METHODS)
def test_divergence_of_two_normals_at_any_scale(method):
    for mean, sd, other_sd in product([0, 1e-3, 7, 1e12], [1e-50, 0.1, 1e50], [1e-1, 3, 1e40]):
        ratio = mp.mpf(sd) / other_sd
        value = (ratio**2 + (mp.mpf(mean) / other_sd) ** 2 - 1) / 2 - mp.log(ratio)
        bounds = kl_divergence(normal(1, 0, sd), normal(1, mean, other_sd), method=method)
        assert value in bounds and bounds.gap < 1e-10 * (1 + value)


def test_envelope_bounds_are_the_closed_forms():
    first, second = normal([0.6, 0.4], [2, 3], [0.5, 1]), normal([0.9, 0.1], [0, 1.5], [1, 0.8])
    slabs, (means, sds) = envelope(second), second.parameters.values()

    def integral(start, stop, row, lift):
        total = 0
        for weight, mean, sd in zip(first.weights, *first.parameters.values(), strict=True):
            a, b = (mp.mpf(np.clip((end - mean) / sd, -50, 50)) for end in (start, stop))
            mass, shift = mp.ncdf(b) - mp.ncdf(a), mean - means[row]
            square = (sd**2 + shift**2) * mass + sd**2 * (a * mp.npdf(a) - b * mp.npdf(b))
            square += 2 * sd * shift * (mp.npdf(a) - mp.npdf(b))
            peak = mp.log(second.weights[row] * mp.npdf(0, 0, sds[row]))
            total += weight * ((peak + lift) * mass - square / (2 * sds[row] ** 2))
        return float(total)

    for method, lifts in (("combinatorial", [math.log(2)] * len(slabs.upper)), ("adaptive", slabs.residual_upper)):
        pieces = zip(pairwise(slabs.edges), slabs.upper, lifts, strict=True)
        expected = -sum(integral(*ends, row, lift) for ends, row, lift in pieces)
        assert cross_entropy(first, second, method=method).lower == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("adaptive", [False, True])
def test_envelope_bounds_integrate_the_pointwise_bounds(adaptive):
    first, second = normal(HALVES, [-1, 2], 1), normal([0.3, 0.3, 0.4], [-1, 0, 0.5], [1, 1.5, 1])
    x = np.linspace(-10, 11, 200_001)
    below, above = envelope(second).log_density_bounds(x, adaptive=adaptive)
    bounds = cross_entropy(first, second, method="adaptive" if adaptive else "combinatorial")
    expected = [-np.trapezoid(first.density(x) * side, x) for side in (above, below)]
    assert [bounds.lower, bounds.upper] == pytest.approx(expected, abs=1e-4)


def test_many_overlapping_components():
    rng = np.random.default_rng(1)
    first, second = (random_mixture(rng, "normal", size, 0.4) for size in (120, 150))
    x, step = np.linspace(-40, 40, 4001, retstep=True)  # The trapezoid rule converges geometrically here.
    value = step * np.sum(first.density(x) * (first.log_density(x) - second.log_density(x)))
    bounds = kl_divergence(first, second)
    assert bounds.converged and bounds.lower - 1e-14 <= value <= bounds.upper + 1e-14
    assert value in kl_divergence(first, second, method="adaptive")


def test_many_separate_components_add_the_entropy_of_their_weights():
    bounds = entropy(normal(np.full(4096, 2.0**-12), 100 * np.arange(4096), 1))
    assert bounds.converged and mp.log(4096 * mp.sqrt(2 * mp.pi * mp.e)) in bounds


def test_a_gap_below_the_rounding_is_reported_as_not_reached():
    first, second = normal(1, 0, 1), normal(HALVES, [-1e6, 1e6], 1e-3)
    bounds = kl_divergence(first, second)
    own, cross = true_entropies(first, second)
    assert cross - own in bounds and not bounds.converged and bounds.gap < 1e-12 * bounds.lower
    assert "was not reached" in str(bounds) and "double precision" in str(bounds)
    assert kl_divergence(first, second, gap=1e6).converged


def test_a_mixture_is_at_no_distance_from_itself():
    for mixture, _ in HARD.values():
        bounds = kl_divergence(mixture, mixture)
        assert bounds.lower == 0 and bounds.converged


def test_mass_outside_the_support_gives_infinity():
    bounds = kl_divergence(normal(1, 100, 1), exponential(1, 1))
    assert bounds.lower == bounds.upper == bounds.value == math.inf and bounds.converged
    assert "infinite" in str(bounds) and json.dumps(bounds.to_dict(), allow_nan=False)


def test_report_and_plain_data():
    bounds = entropy(normal(HALVES, [0, 1], 1), method="adaptive")
    assert repr(bounds.lower) in str(bounds) and "not refined" in str(bounds)
    data = json.loads(json.dumps(bounds.to_dict()))
    assert (data["upper"], data["gap"], data["converged"]) == (bounds.upper, bounds.gap, False)


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ([1, 2], {}, "second must be a Mixture"),
        (normal(1, 0, 1), {}, "not supported"),
        (exponential(1, 2), {"method": "adaptve"}, "Did you mean 'adaptive'"),
        (exponential(np.full(2500, 4e-4), 1), {"method": "adaptive"}, "limited to 2,000"),
        *((exponential(1, 2), {"gap": gap}, "positive number") for gap in (0, -1, math.nan, "1e-3", None)),
    ],
)
def test_bad_arguments(second, options, message):
    with pytest.raises(ModelError, match=message):
        kl_divergence(exponential(1, 1), second, **options)


def test_importing_loads_no_slow_library():
    code = "import sys, hmmident.mixtures; sys.exit(bool({'numba', 'scipy', 'sympy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
