import numpy as np
import pytest

import hmmident as hi
from hmmident.io import from_dynamax

jax = pytest.importorskip("jax")
models = pytest.importorskip("dynamax.hidden_markov_model")

BITS = np.array([[0, 1], [1, 1], [0, 0], [1, 0], [1, 1]])


@pytest.mark.parametrize(
    ("name", "arguments", "emission_parameters"),
    [
        ("CategoricalHMM", (1, 3), 4),
        ("CategoricalHMM", (2, 3), 8),
        ("BernoulliHMM", (2,), 4),
        ("PoissonHMM", (2,), 4),
        ("GaussianHMM", (2,), 10),
        ("DiagonalGaussianHMM", (2,), 8),
        ("SphericalGaussianHMM", (2,), 6),
        ("SharedCovarianceGaussianHMM", (2,), 7),
        ("LowRankGaussianHMM", (2, 1), 12),
        ("GaussianMixtureHMM", (2, 2), 22),
        ("DiagonalGaussianMixtureHMM", (2, 2), 18),
    ],
)
def test_likelihood_and_number_of_parameters(name, arguments, emission_parameters):
    hmm = getattr(models, name)(2, *arguments)
    parameters, _ = hmm.initialize(jax.random.PRNGKey(1))
    data = BITS[:, :1] if arguments == (1, 3) else BITS
    model = hi.convert(parameters)
    own = hmm.marginal_log_prob(parameters, data if name == "CategoricalHMM" else data.astype(np.float32))
    assert model.log_probability(data) == pytest.approx(float(own), rel=1e-4)
    assert len(model.freed().parameters) == 3 + emission_parameters
    assert model.has_laws == (arguments != (1, 3))


def test_multinomial_needs_its_trials():
    hmm = models.MultinomialHMM(2, 1, 3, 2)
    parameters, _ = hmm.initialize(jax.random.PRNGKey(0))
    with pytest.raises(hi.ModelError, match="trials"):
        hi.convert(parameters)
    own = hmm.marginal_log_prob(parameters, np.array([[[1, 0, 1]], [[0, 2, 0]]], dtype=np.float32))
    assert from_dynamax(parameters, trials=2).log_probability(["1,0,1", "0,2,0"]) == pytest.approx(float(own), rel=1e-4)


def test_refusals():
    hmm = models.LinearAutoregressiveHMM(2, 1)
    with pytest.raises(hi.ModelError, match="LinearAutoregressiveHMM cannot"):
        hi.convert(hmm.initialize(jax.random.PRNGKey(0))[0])
    with pytest.raises(hi.ModelError, match="Give the parameters"):
        hi.convert(hmm)
