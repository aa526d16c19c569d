import numpy as np
import pytest
from scipy.linalg import expm, expm_frechet

import hmmident as hi
from hmmident.local.likelihood import likelihood
from hmmident.local.likelihood.data import read_samples
from hmmident.local.likelihood.dynamics import transitions
from hmmident.local.likelihood.unknowns import chart_of
from tests import planted
from tests.local.likelihood.zoo import ZOO, data_of, log_likelihood


def built(model, rows, weights=None, cohorts=None, times=None):
    chart = chart_of(model)
    return chart, likelihood.Likelihood(read_samples(chart.model, rows, weights, cohorts, times), chart.slices)


def check_against_word_probabilities(model, rows, options):
    chart, function = built(model, rows, **options)
    point = chart.given
    found = function(chart.entries(point))
    assert found.value == pytest.approx(log_likelihood(model, rows, **options), rel=1e-11)
    step = 1e-6 * np.random.default_rng(1).standard_normal(len(point)) * np.minimum(np.abs(point) + 0.01, 1)
    ahead, behind = (log_likelihood(chart.model_at(point + s), rows, **options) for s in (step, -step))
    assert chart.pull(point, found.gradient) @ step == pytest.approx((ahead - behind) / 2, rel=1e-4)


@pytest.mark.parametrize("kind", ZOO)
def test_value_and_gradient(kind):
    check_against_word_probabilities(ZOO[kind], *data_of(ZOO[kind], 12 if ZOO[kind].cohorts[0].has_laws else 40))


@pytest.mark.parametrize("states", [3, 9])
def test_words_and_checkpoints_change_nothing(states, monkeypatch):
    monkeypatch.setattr(likelihood, "SEGMENT_FLOATS", 500)
    model = planted.sticky(np.random.default_rng(0), states, 2).floating()
    rows = [model.sample(length, rng=length).tolist() for length in (2001, 1, 1500)]
    rows[0][7] = None
    function = built(model, rows)[1]
    assert len(function._codes) < 1500 and function._pieces > 2
    check_against_word_probabilities(model, rows, {"weights": [1, 2, 0.5], "cohorts": [0] * 3, "times": None})


@pytest.mark.parametrize(
    ("emission", "row"),
    [
        ([[0.99, 0.01], [0.01, 0.99]], [0] * 99 + [1] * 400 + [0] * 900 + [1] * 50),
        ([{"family": "poisson", "rate": rate} for rate in (10, 200)], [10] * 300 + [200] * 80 + [11] * 900 + [200] * 9),
        ([{"family": "normal", "mean": mean, "sd": 1} for mean in (0, 50)], [50, 0, 1, 0, 49, 50, 0, 51]),
    ],
)
def test_a_state_that_falls_far_behind_and_cannot_be_reentered_is_not_lost(emission, row, monkeypatch):
    monkeypatch.setattr(likelihood, "SEGMENT_FLOATS", 500)
    model = hi.HMM([[0.9, 0.1], [0, 1]], emission, [1, 0])
    check_against_word_probabilities(model, [row[:3], row], {"weights": [3, 0.5], "cohorts": [0, 0], "times": None})


@pytest.mark.parametrize("span", [0, 1e-4, 1, 300])
def test_transitions_of_a_defective_generator(span):
    rates = np.array([[-2.0, 2, 0], [0, -2, 2], [0, 0, 0]])
    (matrix,), pull = transitions(rates, np.array([float(span)]))
    seed = np.random.default_rng(0).random((3, 3))
    assert matrix == pytest.approx(expm(rates * span), abs=1e-12)
    assert pull(seed[None]) == pytest.approx(span * expm_frechet(rates.T * span, seed)[1], rel=1e-9, abs=1e-12)


LETTERS = hi.HMM([[1]], [["*"] * 3], symbols="abc")


@pytest.mark.parametrize(
    ("data", "lengths", "positions"),
    [
        ("abca", [4], [0, 1, 2, 0]),
        (["a", None, "c", float("nan")], [4], [0, -1, 2, -1]),
        (["ab", "c"], [2, 1], [0, 1, 2]),
        ([["a", "b"], [], ("c",)], [2, 1], [0, 1, 2]),
        (np.array([[0], [2], [1]]), [3], [0, 2, 1]),
        ([[0], [2], [1]], [1, 1, 1], [0, 2, 1]),
        (np.ma.masked_array([[0], [1], [2]], [0, 1, 0]), [3], [0, -1, 2]),
        (np.array([[0, 1], [2, np.nan]]), [2, 2], [0, 1, 2, -1]),
        (np.ma.masked_array([0, 1, 2], [0, 1, 0]), [3], [0, -1, 2]),
        (iter([np.array(["c"]), np.array(["a", "b"])]), [1, 2], [2, 0, 1]),
    ],
)
def test_forms_of_data(data, lengths, positions):
    (sample,) = read_samples(LETTERS, data, None, None, None)
    assert (sample.lengths.tolist(), sample.observations.tolist()) == (lengths, positions)


def test_forms_of_vectors():
    for data, lengths in (([[1, 2], None, [3, None]], [3]), ([[[1, 2], None], [[3, None]]], [2, 1])):
        (sample,) = read_samples(ZOO["plane"], data, None, None, None)
        assert sample.lengths.tolist() == lengths and sample.size == 2
        np.testing.assert_array_equal(sample.observations, [[1, 2], [np.nan, np.nan], [3, np.nan]])


@pytest.mark.parametrize(
    ("kind", "data", "options", "message"),
    [
        ("symbols", [1, 2, 3], {}, "no symbol '3'.*0 to 2"),
        ("symbols", [], {}, "nothing to fit"),
        ("symbols", [None, None], {}, "nothing to fit"),
        ("symbols", 5, {}, "must be a sequence"),
        ("symbols", [[0, 1], 2], {}, "must be a sequence"),
        ("symbols", [[0, 1], [1, 1]], {"weights": [1]}, "1 number for 2 sequences"),
        ("symbols", [[0, 1]], {"weights": [-1]}, "from 0"),
        ("symbols", [0, 1], {"times": [0, 1]}, "has rates"),
        ("rates", [0, 1], {"times": [1, 0]}, "in order"),
        ("links", [1, 2.5], {}, "counts, but the data hold 2.5"),
        ("mixture", [1, np.inf], {}, "infinite"),
        ("plane", [[1, 2, 3]], {}, "2 numbers"),
        ("steps", [1, 2, 3, 4], {}, "shows only 3"),
        ("cohorts", [[1]], {}, "Give cohorts"),
        ("cohorts", [[1, 0]], {"cohorts": [7]}, "0 to 2"),
    ],
)
def test_bad_data(kind, data, options, message):
    with pytest.raises(hi.ModelError, match=message):
        built(ZOO[kind], data, **options)
