import json
import math

import numpy as np
import pytest

from hmmident.mixtures import Mixture, envelope
from tests.mixtures.oracle import random_mixture

THROUGH_ONE_POINT = np.exp(np.linspace(-3, 3, 13) ** 2 / 2)
MIXTURES = [
    Mixture.normal(1, 0, 1),
    Mixture.normal([0.99, 0.01], [0, 0.3], [10, 1e-6]),
    Mixture.normal([0.2, 0.2, 0.1, 0.5], [1, 1, 1, 2], 1),
    Mixture.normal([0, 1e-300, 1], [0, 5, 1], [1, 2, 1]),
    Mixture.normal(THROUGH_ONE_POINT / THROUGH_ONE_POINT.sum(), np.linspace(-3, 3, 13), 1),
    Mixture.exponential([0.25, 0.25, 0.5], [2, 2, 1]),
    Mixture.gamma([0.5, 0.5], 500, [1, 1.01]),
    *(
        random_mixture(np.random.default_rng(size), family, size)
        for family in ("normal", "exponential", "rayleigh", "gamma")
        for size in (2, 5, 9, 120)
    ),
]


def points_in_every_slab(found):
    edges = found.edges[np.isfinite(found.edges)]
    edges = np.concatenate([edges, [edges.max(initial=0) + 50], [] if found.edges[0] == 0 else [-50, -1e3]])
    edges.sort()
    return (edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(1e-6, 1 - 1e-6, 101)).ravel()


@pytest.mark.parametrize("mixture", MIXTURES)
def test_envelopes_and_bounds_hold_pointwise(mixture):
    found = envelope(mixture)
    x = points_in_every_slab(found)
    values, slab = mixture.component_log_densities(x), np.searchsorted(found.edges, x) - 1
    present = values[:, mixture.weights > 0]
    for rows, expected in ((found.upper, present.max(axis=1)), (found.lower, present.min(axis=1))):
        np.testing.assert_allclose(values[np.arange(len(x)), rows[slab]], expected, rtol=1e-12, atol=1e-10)
    wide, tight = found.log_density_bounds(x, adaptive=False), found.log_density_bounds(x)
    chain = np.array([wide[0], tight[0], mixture.log_density(x), tight[1], wide[1]])
    assert (np.diff(chain, axis=0) >= -1e-11 * (1 + np.abs(chain[2]))).all()


def test_equal_variances_cross_once_and_the_ratio_vanishes_at_infinity():
    found = envelope(Mixture.normal([0.5, 0.5], [4, 0], 1))
    assert found.edges.tolist() == [-math.inf, 2, math.inf]
    assert (found.upper.tolist(), found.lower.tolist()) == ([1, 0], [0, 1])
    assert found.residual_lower.tolist() == [0, 0] and found.residual_upper == pytest.approx(math.log(2))


def test_a_ratio_can_peak_inside_a_slab():
    found = envelope(Mixture.normal([0.9, 0.1], 0, [1, 0.5]))
    assert found.upper.tolist() == [0] and found.residual_upper == pytest.approx(math.log(1 + 0.2 / 0.9))


def test_positive_families_start_at_zero_with_a_finite_ratio():
    found = envelope(Mixture.exponential([0.5, 0.5], [1, 3]))
    assert found.edges == pytest.approx([0, math.log(3) / 2, math.inf])
    assert found.residual_lower == pytest.approx([math.log(4 / 3), 0])
    assert found.log_density_bounds(0.0)[0] == pytest.approx(math.log(2))


def test_report_and_plain_data():
    found = envelope(Mixture.normal(np.full(40, 0.025), np.arange(40), 1))
    assert "40 components" in str(found) and "The other" in str(found)
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert data["upper"] == found.upper.tolist() and data["mixture"]["family"] == "normal"
