"""Estimable combinations against the Jacobian of enumerated words, and against the literature's."""

import json
import pickle

import numpy as np
import pytest
import sympy

import hmmident as hi
from hmmident import builders
from tests import symbolic_oracle as oracle


def linked_capture_recapture(survival, capture):
    def step(first, t):
        emission = [[0, 1], [0, 1]] if t == first else [["*", capture.format(t)], [1, 0]]
        return {"emission": emission, "transition": [[survival.format(t), "*"], [0, 1]] if t < 3 else None}

    return hi.Cohorts([hi.TimeVaryingHMM([step(first, t) for t in range(first, 4)], [1, 0]) for first in (1, 2)])


def poisson(*rates):
    return [{"family": "poisson", "rate": rate} for rate in rates]


MODELS = {
    "capture-recapture": builders.cormack_jolly_seber(4),
    "multi-state": builders.multistate(2, 3),
    "occupancy": builders.occupancy(1, 3, detection="season", dynamics="season"),
    "triangle": builders.aggregated_markov("CCO"),
    "tied emissions": hi.HMM([["*"] * 3] * 3, [["a", "*"], ["a", "*"], ["c", "*"]]),
    "two observations": builders.gilbert_elliott(length=2),
    "latent classes": builders.latent_class(2, 2),
    "logit link": linked_capture_recapture("expit(a{})", "expit(c + b{})"),
    "log and sqrt": linked_capture_recapture("sqrt(a{})", "log(1 + b{})"),
    "an identifiable coefficient": hi.HMM(
        [[1, 0], [0, 1]], poisson("exp(u + 0.37*v)", "r + c*s"), ["c", "*"], length=1
    ),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_combinations_and_directions_agree_with_the_words(model):
    found, names = hi.combinations(model, rng=0, time_limit=None), model.parameters
    point = oracle.random_point(names, np.random.default_rng(0))
    words, combined = (oracle.jacobian(f, names, point) for f in (oracle.words(model, 5), found))
    assert found.complete and len(found) < len(names)
    assert oracle.rank(words) == oracle.rank(combined) == oracle.rank(np.vstack([words, combined])) == len(found)
    kept = [k for k, key in enumerate(names) if key not in found.fix]
    assert oracle.rank(words[:, kept]) == len(kept) == len(found)

    directions = found.directions(None)
    vectors = oracle.evaluate(directions.matrix, point).reshape(-1, len(names))
    assert directions.complete and oracle.rank(vectors) == len(names) - len(found)
    assert abs(words @ vectors.T).max() < 1e-60

    new = found.reparametrization(None, rng=0)
    assert hi.combinations(new.model, rng=0).identifiable == new.model.parameters
    assert len(new.model.parameters) == len(found)
    if not new.relative:
        thetas = zip(map(sympy.Symbol, new.definitions), oracle.evaluate(new.definitions.values(), point), strict=True)
        before, after = oracle.words(model, 3), oracle.words(new.model, 3)
        assert abs(oracle.evaluate(before, point) - oracle.evaluate(after, point | dict(thetas))).max() < 1e-60


def test_capture_recapture_confounds_its_last_two_parameters():
    model = builders.cormack_jolly_seber(7)
    found = hi.identifiability(model).combinations
    phi6, p7 = sympy.symbols("phi6 p7")
    assert set(found) == {*sympy.symbols(model.parameters), phi6 * p7} - {phi6, p7}
    assert found.fix == ("p7",) and found.directions().assumptions == (p7,)


def test_the_classic_combinations_come_in_their_usual_form():
    def combined(model):
        return set(map(str, hi.combinations(model, rng=1, time_limit=None).combined))

    laws = [{"family": "normal", "mean": f"m{k}", "sd": f"s{k}"} for k in (1, 2)]
    assert combined(hi.HMM([["1-a", "a"], ["b", "1-b"]], laws, length=1)) == {"b/(a + b)"}
    assert combined(builders.occupancy(1)) == {"p*psi"}
    assert {"pB3*phiA2*psiAB2", "pA3*phiA2*(1 - psiAB2)"} < combined(builders.multistate(2, 3))
    assert combined(builders.aggregated_markov("CCO")) == {
        "k20 + k21",
        "k01 + k02 + k10 + k12",
        "k02*k20 + k12*k21",
        "k01*k12 + k02*k10 + k02*k12",
    }


def test_a_known_start_and_a_model_of_numbers():
    model = hi.HMM([[1, 0], [0, 1]], [[0.4, 0.6], [1, 0]], [0.3, 0.7], length=1)
    assert list(map(str, hi.combinations(model))) == ["initial[0]*(1 - emission[0,0])"]
    assert list(map(str, hi.combinations(model, known_initial=True))) == ["emission[0,0]"]
    new = hi.combinations(model).reparametrization(rng=0)
    assert new.covers and hi.compare(model, new.model).equivalent


def test_without_time_the_result_says_what_is_missing():
    found = hi.combinations(builders.cormack_jolly_seber(4), time_limit=0)
    assert (len(found), found.rank, found.complete, found.unresolved) == (4, 5, False, ("phi3", "p4"))
    assert "phi3 and p4" in str(found) and not found.directions().complete
    new = found.reparametrization(rng=0)
    assert new.relative == ("phi3",) and hi.identifiability(new.model).identifiable
    with pytest.raises(hi.ModelError, match="time_limit"):
        hi.combinations(builders.occupancy(1), time_limit="soon")


def test_results_can_be_stored_and_shown():
    found = pickle.loads(pickle.dumps(hi.combinations(builders.occupancy(1))))
    assert json.loads(json.dumps(found.to_dict()))["combined"] == ["p*psi"]
    for part in (found, found.directions(), found.reparametrization()):
        assert "psi" in json.dumps(part.to_dict()) and "psi" in part._repr_html_()


def test_combinations_are_written_without_a_stray_sign():
    tracing = hi.HMM([["1-T", "T"], [0, 1]], [["1-G", "G"], ["S", "1-S"]], ["1-L", "L"], length=2)
    point = {"T": 0.1, "G": 0.2, "S": 0.3, "L": 0.4}
    quotients = [f for f in hi.combinations(tracing, rng=0) if sympy.denom(f) != 1]
    assert quotients and all(f.subs({x: point[x.name] for x in f.free_symbols}) > 0 for f in quotients)
