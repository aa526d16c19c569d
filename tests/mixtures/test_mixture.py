import pickle
from dataclasses import FrozenInstanceError
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from hmmident import ModelError
from hmmident.mixtures import Mixture

WEIGHTS, SCALES = np.array([0.25, 0, 0.75]), np.array([3, 1, 0.5])
LAWS = [
    (Mixture.normal(WEIGHTS, [1, 2, -1], SCALES), stats.norm([1, 2, -1], SCALES)),
    (Mixture.exponential(WEIGHTS, 1 / SCALES), stats.expon(scale=SCALES)),
    (Mixture.rayleigh(WEIGHTS, SCALES), stats.rayleigh(scale=SCALES)),
    *((Mixture.gamma(WEIGHTS, shape, SCALES), stats.gamma(shape, scale=SCALES)) for shape in (0.4, 1, 30)),
]


@pytest.mark.parametrize(("mixture", "law"), LAWS)
def test_density_and_samples_match_scipy(mixture, law):
    x = np.array([[-2, 0, 1e-9], [0.7, 12, 900]])
    expected = np.logaddexp.reduce(law.logpdf(x[..., None])[..., ::2] + np.log(WEIGHTS[::2]), axis=-1)
    np.testing.assert_allclose(mixture.log_density(x), expected, rtol=1e-12)
    assert mixture.density([np.inf, -np.inf]).tolist() == [0, 0]
    assert stats.kstest(mixture.sample(2000, rng=0), lambda x: law.cdf(x[:, None]) @ WEIGHTS).pvalue > 1e-3


def test_mixtures_are_immutable_and_picklable():
    means = np.array([0.0, 1.0, 2.0])
    mixture = Mixture.normal([0.333, 0.333, 0.333], means, 2)
    means[0] = 9
    copy = pickle.loads(pickle.dumps(mixture))
    assert copy.to_dict() == mixture.to_dict() and copy.parameters["means"][0] == 0
    assert copy.weights == pytest.approx(1 / 3, abs=1e-15)
    with pytest.raises(FrozenInstanceError):
        mixture.family = "gamma"
    for array in (copy.weights, *copy.parameters.values()):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_fractions_and_the_shapes_of_fitted_estimators_are_accepted():
    mixture = Mixture.normal([Fraction(1, 4), Fraction(3, 4)], np.zeros((2, 1)), np.ones((2, 1, 1), dtype=np.float32))
    assert mixture.to_dict() == {"family": "normal", "weights": [0.25, 0.75], "means": [0, 0], "sds": [1, 1]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("normal", [30, 70], 0, 1), "sum to 100"),
        (("normal", [0.501, 0.509], 0, 1), "sum to 1.01"),
        (("normal", [0, 0], 0, 1), "sum to 0"),
        (("normal", [1.5, -0.5], 0, 1), r"weights\[1\] is -0.5"),
        (("normal", [], [], []), "one number for each"),
        (("normal", [0.5, 0.5], [0, 1, 2], 1), "3 means for 2 weights"),
        (("normal", [0.5, 0.5], np.eye(2), 1), "univariate"),
        (("normal", 1, np.nan, 1), r"means\[0\] is nan"),
        (("normal", 1, 0, 0), r"sds\[0\] is 0"),
        (("normal", 1, 1e9, 1e-9), "common offset"),
        (("normal", 1, "zero", 1), "real numbers"),
        (("normal", 1, 1j, 1), "real numbers"),
        (("normal", [0.5, 0.5], [0, [1, 2]], 1), "real numbers"),
        (("normal", np.full(20_000, 5e-5), 0, 1), "limit is 10,000"),
        (("normal", 1, 0), "means and sds"),
        (("exponential", 1, np.inf), r"rates\[0\] is inf"),
        (("gamma", [0.5, 0.5], [1, 2], 1), "share one shape"),
        (("raleigh", 1, 1), "Did you mean 'rayleigh'"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ModelError, match=message):
        Mixture(*arguments)


def test_densities_at_many_points_keep_their_shape_and_order():
    means, points = np.linspace(-3, 3, 50), np.random.default_rng(0).normal(size=(40, 30))
    expected = np.exp(-((points[..., None] - means) ** 2) / 2).mean(-1) / np.sqrt(2 * np.pi)
    assert Mixture.normal(np.full(50, 0.02), means, 1).density(points) == pytest.approx(expected, rel=1e-13)
