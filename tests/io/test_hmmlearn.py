import pickle
import subprocess
import sys

import numpy as np
import pytest
from hmmlearn import hmm, vhmm

import hmmident as hi
from hmmident.io import to_hmmlearn

KINDS = ["spherical", "diag", "tied", "full"]


def reals(width):
    rng = np.random.default_rng(width)
    return rng.normal(size=(90, width)) * np.arange(1, width + 1) + np.repeat([0, 4, -3], 30)[:, None]


def counts(trials, categories):
    return np.random.default_rng(0).multinomial(trials, np.arange(1, categories + 1) / sum(range(categories + 1)), 40)


def fitted(cls, data, **options):
    return cls(n_components=2, n_iter=2, random_state=0, **options).fit(data)


def free_parameters(estimator):
    return sum(estimator._get_n_fit_scalars_per_param().values())


def assert_converts(estimator, data, word=None):
    model = hi.convert(estimator)
    word = data if word is None else word
    for copy in (model, hi.convert(model.to_dict()), pickle.loads(pickle.dumps(model))):
        assert copy.log_probability(word) == pytest.approx(estimator.score(data), rel=1e-10)
    return model


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cls", [hmm.GaussianHMM, vhmm.VariationalGaussianHMM, hmm.GMMHMM])
def test_normal_laws_keep_their_likelihood_and_their_ties(cls, kind, width):
    data = reals(width)
    estimator = fitted(cls, data, covariance_type=kind, **({"n_mix": 2} if cls is hmm.GMMHMM else {}))
    estimator.startprob_, estimator.transmat_ = np.array([0.3, 0.7]), np.array([[0.9, 0.1], [0.2, 0.8]])
    model = assert_converts(estimator, data)
    spreads = {"spherical": 1, "diag": width}.get(kind, width * (width + 1) // 2)
    if cls is hmm.GMMHMM:
        assert len(model.freed().parameters) == 3 + 2 + 4 * width + spreads * (2 if kind == "tied" else 4)
    else:
        assert len(model.freed().parameters) == 3 + 2 * width + spreads * (1 if kind == "tied" else 2)
    assert to_hmmlearn(model).score(data) == pytest.approx(estimator.score(data), rel=1e-10)


@pytest.mark.parametrize("cls", [hmm.CategoricalHMM, vhmm.VariationalCategoricalHMM, hmm.PoissonHMM])
def test_symbols_and_counts(cls):
    data = counts(4, 3)[:, : 2 if cls is hmm.PoissonHMM else 1]
    estimator = fitted(cls, data)
    model = assert_converts(estimator, data)
    assert not model.parameters
    assert to_hmmlearn(model).score(data) == pytest.approx(estimator.score(data), rel=1e-10)


@pytest.mark.parametrize(("trials", "categories"), [(1, 3), (5, 2), (3, 3)])
def test_multinomial(trials, categories):
    data = counts(trials, categories)
    word = (
        data.argmax(axis=1) if trials == 1 else data[:, 0] if categories == 2 else [f"{a},{b},{c}" for a, b, c in data]
    )
    estimator = fitted(hmm.MultinomialHMM, data)
    model = assert_converts(estimator, data, word)
    assert len(model.freed().parameters) == free_parameters(estimator)


def test_what_cannot_be_represented_is_refused_by_name():
    class Censored(hmm.PoissonHMM):
        def _compute_log_likelihood(self, data):
            return super()._compute_log_likelihood(np.minimum(data, 5))

    uneven = fitted(hmm.MultinomialHMM, np.vstack([counts(2, 3), counts(3, 3)]))
    huge = fitted(hmm.MultinomialHMM, counts(50, 5))
    for estimator, cause in [
        (hmm.GaussianHMM(2), "GaussianHMM has no transmat_"),
        (Censored(2), "Censored cannot be converted"),
        (uneven, "n_trials varies"),
        (huge, "50 trials and 5 categories"),
    ]:
        with pytest.raises(hi.ModelError, match=cause):
            hi.convert(estimator)


def test_a_poisson_rate_of_zero_goes_there_and_back():
    source = hmm.PoissonHMM(2)
    source.startprob_, source.transmat_ = np.array([0.5, 0.5]), np.array([[0.9, 0.1], [0.3, 0.7]])
    source.lambdas_ = np.array([[0.0, 2], [3, 1]])
    counts = [[0, 1], [4, 0], [0, 3]]
    assert to_hmmlearn(source).score(counts) == pytest.approx(source.score(counts))


def test_indexed_matrices_go_to_hmmlearn_as_the_same_process():
    model = hi.IndexedHMM([[[0.1, 0.3], [0.2, 0]], [[0.4, 0.2], [0.3, 0.5]]], [0.25, 0.75])
    word = [1, 0, 0, 1, 1]
    assert to_hmmlearn(model).score(np.array(word)[:, None]) == pytest.approx(model.log_probability(word))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (hi.HMM([[1]], [{"family": "exponential", "rate": 2}]), "exponential"),
        (hi.HMM(rates=[[-1, 1], [2, -2]], emission=[[1, 0], [0, 1]]), "rates"),
        (hi.HMM([[1]], [["p", "1-p"]]), "values for p"),
    ],
)
def test_what_hmmlearn_lacks_is_refused(model, cause):
    with pytest.raises(hi.ModelError, match=cause):
        to_hmmlearn(model)


def test_loading_json_imports_no_reader_and_no_heavy_library(tmp_path):
    hi.HMM([[0.9, 0.1], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]).save(tmp_path / "model.json")
    script = "import hmmident as hi, sys; hi.convert(hi.load('model.json')); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    modules = set(run.stdout.split())
    assert {name for name in modules if name.startswith("hmmident.io.")} == {"hmmident.io.formats"}
    assert not modules & {"scipy", "sympy", "networkx", "numba", "hmmlearn", "matplotlib"}


def test_analyses_take_an_estimator_directly():
    estimator = hmm.CategoricalHMM(2)
    estimator.startprob_, estimator.transmat_ = np.array([0.3, 0.7]), np.array([[0.9, 0.1], [0.2, 0.8]])
    estimator.emissionprob_ = np.array([[0.4, 0.6], [0.4, 0.6]])
    assert hi.compare(estimator, hi.HMM([[1]], [[0.4, 0.6]]))
    assert hi.structure(estimator).order == hi.minimize(estimator).order == 1
    assert hi.identifiability(estimator).singular
    assert hi.align(estimator, estimator).distance == 0
