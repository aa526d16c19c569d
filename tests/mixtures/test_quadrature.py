import numpy as np
import pytest

from hmmident.mixtures import Mixture
from hmmident.mixtures.components import ROUNDING
from hmmident.mixtures.quadrature import ORDER, _share, gauss_legendre, integrate
from tests.mixtures.oracle import mp, random_mixture


def test_the_rule_is_exact_to_rounding():
    nodes, weights = gauss_legendre()
    for power in range(2 * ORDER):
        moment = mp.fsum(weight * mp.mpf(node) ** power for node, weight in zip(nodes, weights, strict=True))
        assert abs(moment - mp.mpf(1) / (power + 1)) < 2.0**-53


@pytest.mark.parametrize("family", ["normal", "rayleigh", "gamma"])
def test_the_remainder_covers_the_error_on_unrefined_slabs(family):
    rng, largest_error = np.random.default_rng(2), 0.0
    for _ in range(300):
        f, g = (random_mixture(rng, family, rng.integers(1, 5)).components for _ in range(2))
        start, width = rng.normal(0, 2), 10 ** rng.uniform(-1, 1.5)
        job = f.table, f.shape, g.table, g.shape, float(rng.integers(2)), 0.0, start, start + width
        fine, *fine_errors, _ = integrate(*job, 1e-20)
        for tolerance in (1e2, 1e-1, 1e-4, 1e-8):
            coarse, *errors, _ = integrate(*job, tolerance)
            assert abs(coarse - fine) <= sum(errors) + sum(fine_errors)
            largest_error = max(largest_error, abs(coarse - fine))
    assert largest_error > 1e-4


def test_a_corner_sharper_than_floating_point_ends_the_halving():
    f, g = Mixture.normal(1, 1e6, 1e-3).components, Mixture.normal([0.5, 0.5], [0, 2e6], 1e-6).components
    value, remainder, rounding, slabs = integrate(f.table, 0.0, g.table, 0.0, 0.0, 0.0, *f.span(), 1e-30)
    assert slabs < 1000 and remainder + rounding < 1e-12 * value


def test_the_tabled_exponential_is_as_accurate_as_the_allowance_assumes():
    for level in (0.0, -50.0, *np.random.default_rng(0).uniform(-50, 0, 2000)):
        assert abs(_share(level) / mp.exp(level) - 1) < 1.5 * ROUNDING
