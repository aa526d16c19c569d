import json
import math
from itertools import product

import numpy as np
import pytest

import hmmident as hi
from hmmident.local.information import sums
from hmmident.local.likelihood.unknowns import chart_of
from tests.local.likelihood.zoo import MOVES, ZOO, channels, free, normal, plane


def from_words(model, length):
    """The information of a sequence of each cohort, from differences of the probabilities of all words."""
    chart = chart_of(model)

    def chances(point):
        words = (
            (chain, word)
            for chain in chart.model_at(point).at().cohorts
            for word in product(chain.symbol_labels, repeat=chain.length or length)
        )
        return np.array([chain.probability(word) for chain, word in words])

    point, here = chart.given, chances(chart.given)
    slopes = np.array([chances(point + step) - chances(point - step) for step in 1e-6 * np.eye(len(point))]) / 2e-6
    return (slopes[:, here > 0] / here[here > 0]) @ slopes[:, here > 0].T


@pytest.mark.parametrize("kind", ["symbols", "joint", "rates", "cohorts"])
def test_finite_designs_against_all_words(kind):
    found = hi.information(ZOO[kind], length=None if kind == "cohorts" else 3, rng=0)
    assert (found.method, found.per) == ("exact sums", "sequence")
    assert found.matrix == pytest.approx(from_words(ZOO[kind], 3), rel=1e-6, abs=1e-6)
    assert np.count_nonzero(found.spectrum) == found.rank
    assert json.loads(json.dumps(found.to_dict()))["rank"] == found.rank


def test_a_visible_markov_chain():
    model = hi.HMM([["1-p", "p"], ["r", "1-r"]], [[1, 0], [0, 1]], values={"p": 1e-6, "r": 3e-6})
    found = hi.information(model, samples=1e8)
    assert found.matrix == pytest.approx(np.diag([0.75 / (1e-6 - 1e-12), 0.25 / (3e-6 - 9e-12)]), abs=1e-6)
    assert found.samples_for(found.standard_errors["p"], "p") == pytest.approx(1e8, abs=1)


def test_simulation_agrees_with_exact_sums_within_its_stated_error(monkeypatch):
    model = hi.HMM([[0.6, 0.4], [0.3, 0.7]], [[0.8, 0.2], [0.3, 0.7]])
    exact = hi.information(model)
    monkeypatch.setattr(sums, "enumerated", lambda *_: None)
    drawn = hi.information(model, rng=0)
    assert exact.simulation_error == 0 < drawn.simulation_error <= 0.01
    assert drawn.standard_errors == pytest.approx(exact.standard_errors, rel=4 * drawn.simulation_error)


@pytest.mark.parametrize(
    "model",
    [
        hi.HMM([["1-p", "p"], ["r", "1-r"]], [[0.999, 0.001], [0.01, 0.99]], values={"p": 1e-8, "r": 0.2}),
        hi.IndexedHMM([[["0.9-p", "p"], [0, "r"]], [[0.1, 0], [0, "1-r"]]], [1, 0], values={"p": 1e-7, "r": 0.1}),
    ],
)
def test_simulation_sees_rare_events(model, monkeypatch):
    exact = hi.information(model, length=14)
    monkeypatch.setattr(sums, "enumerated", lambda *_: None)
    drawn = hi.information(model, length=14, tolerance=0.02, rng=0)
    assert exact.simulation_error == 0 < drawn.simulation_error <= 0.02
    assert drawn.standard_errors == pytest.approx(exact.standard_errors, rel=0.07)


def test_states_that_last_are_as_good_as_seen():
    model = hi.HMM([["1-p", "p"], ["r", "1-r"]], [[0.9, 0.1], [0.2, 0.8]], values={"p": 1e-9, "r": 3e-9})
    found = hi.information(model, tolerance=0.03, rng=0)
    assert found.standard_errors == pytest.approx({"p": math.sqrt(1e-9 / 0.75), "r": math.sqrt(3e-9 / 0.25)}, rel=0.1)


@pytest.mark.parametrize(
    ("law", "errors"),
    [
        (normal(1e6, 1e-3), [1e-3, 1e-3 / math.sqrt(2)]),
        ({"family": "poisson", "rate": 1e-8}, [1e-4]),
        ({"family": "binomial", "n": 4, "p": 1 - 1e-8}, [0.5e-4]),
        (plane([0, 0], 0.5), np.sqrt([1, 2, 2, 2.25, 8])),
        (channels(0.5, 4), [math.sqrt(0.25 / 3), 2, *np.sqrt([3 / 16, 3 / 16, 1 / 4]), 4]),
    ],
)
def test_laws_against_closed_forms(law, errors):
    found = hi.information(hi.HMM([[1]], [law]), rng=0)
    assert list(found.standard_errors.values()) == pytest.approx(errors, rel=0.03)


def test_impossible_is_apart_from_hopeless():
    def states_apart(gap):
        return hi.information(hi.HMM([[0.6, 0.4], [0.3, 0.7]], [[0.5, 0.5], [0.5 + gap, 0.5 - gap]], exact=True))

    same, near, nearer = (states_apart(gap) for gap in (0, 2**-10, 2**-11))
    assert same.samples_needed["transition[0,1]"] is None and "Impossible" in repr(same)
    assert not near.impossible and near.samples_for(0.01) > 1e20
    # The weakest direction shows in the third moments, so its information goes with the sixth power of the gap.
    assert near.spectrum[-1] / nearer.spectrum[-1] == pytest.approx(64, rel=0.02)
    assert set(near.weakest[0].coefficients) == {"transition[0,0]", "transition[1,0]"}


def test_one_long_sequence_says_nothing_of_the_start():
    model = hi.HMM([[0.9, 0.1], [0, 1]], [[0.2, 0.8], [0.6, 0.4]], [1, 0])
    found = hi.information(model, 100)
    assert "transition[0,1]" in found.impossible and "Many independent sequences" in repr(found)
    assert found.standard_errors["emission[1,0]"] == pytest.approx(math.sqrt(0.24 / 100))
    assert not hi.information(model, length=8).impossible


def test_combinations_and_boundaries():
    one_visit = hi.HMM([[1, 0], [0, 1]], [["1-p", "p"], [1, 0]], ["psi", "*"], length=1, values={"p": 0.5, "psi": 0.4})
    found = hi.information(one_visit, 100)
    assert found.standard_error("psi") is None and found.standard_error("psi*p") == pytest.approx(0.04)
    found = hi.information(hi.HMM([[1]], [["a", "b", "*"]], values={"a": 0.3, "b": 0.7}))
    assert found.boundary == ("emission[0,2]",) and found.standard_errors["a"] == pytest.approx(math.sqrt(0.21))


def test_a_family_predicts_what_the_entries_do():
    family = hi.exponential_family(hi.HMM([[0.6, 0.4], [0.3, 0.7]], [[0.8, 0.2], [0.3, 0.7]]))
    theta = [0.1, -0.1, 0.1, 0]
    ours, theirs = hi.information(family, theta=theta, length=6), hi.information(family.model(theta), length=6)
    assert ours.standard_error("emission[0,0]") == pytest.approx(theirs.standard_errors["emission[0,0]"], rel=1e-6)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (free(2, 2), {}, "needs numbers"),
        (ZOO["symbols"], {"samples": -1}, "positive"),
        (ZOO["symbols"], {"theta": [0]}, "exponential family"),
        (hi.HMM([[1, 0], [0, 1]], MOVES, [0.5, 0.5]), {}, "Give length"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(hi.ModelError, match=message):
        hi.information(model, **options)
