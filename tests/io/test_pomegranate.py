import numpy as np
import pytest

import hmmident as hi
from hmmident.io import from_pomegranate

torch = pytest.importorskip("torch")
laws = pytest.importorskip("pomegranate.distributions")
chains = pytest.importorskip("pomegranate.hmm")
GeneralMixtureModel = pytest.importorskip("pomegranate.gmm").GeneralMixtureModel

EDGES = [[0.7, 0.3], [0.2, 0.8]]
BITS = [[0, 1], [1, 1], [0, 0], [1, 0], [1, 1]]
STATES = {
    "categorical": lambda p: laws.Categorical([[p, 1 - p]]),
    "categorical channels": lambda p: laws.Categorical([[p, 1 - p], [0.3, 0.7]]),
    "bernoulli": lambda p: laws.Bernoulli([p, 0.4]),
    "poisson": lambda p: laws.Poisson([p, 2.0]),
    "exponential": lambda p: laws.Exponential([p, 2.0]),
    "full": lambda p: laws.Normal([p, 1.0], [[2.0, p], [p, 1.0]]),
    "diag": lambda p: laws.Normal([p, 1.0], [2.0, p], covariance_type="diag"),
    "sphere": lambda p: laws.Normal([p, 1.0], [p, p], covariance_type="sphere"),
    "independent": lambda p: laws.IndependentComponents([laws.Poisson([p]), laws.Exponential([p])]),
    "mixture": lambda p: GeneralMixtureModel([laws.Poisson([p, 1.0]), laws.Poisson([2.0, p])], priors=[0.25, 0.75]),
}


def own_score(model, rows):
    return model.log_probability(torch.tensor([rows])).item()


@pytest.mark.parametrize("name", STATES)
def test_likelihood_with_equal_ends_and_with_an_end_state(name):
    rows = [row[:1] for row in BITS] if name == "categorical" else BITS
    endless = chains.DenseHMM([STATES[name](p) for p in (0.2, 0.9)], EDGES, [0.4, 0.6], [0.5, 0.5])
    model = hi.convert(endless)
    assert model.size == 2
    assert model.log_probability(np.array(rows)) + np.log(0.5) == pytest.approx(own_score(endless, rows), rel=1e-5)

    ending = chains.DenseHMM([STATES[name](p) for p in (0.2, 0.9)], [[0.6, 0.3], [0.2, 0.5]], [0.4, 0.6], [0.1, 0.3])
    longer = hi.convert(ending)
    word = [*([*row, 0] for row in rows), [np.nan, np.nan, 1]] if longer.has_laws else [*np.ravel(rows), "end"]
    assert longer.log_probability(word) == pytest.approx(own_score(ending, rows), rel=1e-5)
    assert len(longer.freed().parameters) == len(model.freed().parameters) + 2
    assert from_pomegranate(ending, ends="drop").transition[0, 0] == pytest.approx(2 / 3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_fitted_model(dtype):
    data = torch.tensor(np.random.default_rng(0).normal(size=(6, 30, 2)) + np.repeat([0, 2], 15)[:, None], dtype=dtype)
    fitted = chains.DenseHMM([laws.Normal(), laws.Normal()], max_iter=3, random_state=0).to(dtype).fit(data)
    word = [*([*row, 0] for row in data[0].tolist()), [np.nan, np.nan, 1]]
    assert hi.convert(fitted).log_probability(word) == pytest.approx(fitted.log_probability(data[:1]).item(), rel=1e-5)


def test_refusals():
    def pair(law):
        return [law(), law()]

    for model, cause in [
        (chains.DenseHMM(pair(lambda: laws.LogNormal([0.0], [[1.0]])), EDGES), "LogNormal"),
        (chains.DenseHMM(pair(lambda: laws.Gamma([1.0], [1.0])), EDGES), "Gamma"),
        (chains.DenseHMM(pair(lambda: laws.Poisson([1.0])), EDGES, ends=[0.1, 0.3]), "not a probability"),
        (chains.DenseHMM(pair(laws.Normal)), "no edges"),
        (chains.SparseHMM(), "SparseHMM"),
    ]:
        with pytest.raises(hi.ModelError, match=cause):
            hi.convert(model)
