"""The singular locus against the rank of the Jacobian of enumerated words."""

from itertools import product

import numpy as np
import pytest
import sympy

import hmmident as hi
from hmmident import builders
from tests import symbolic_oracle as oracle

CHAIN = [["1-a", "a"], ["b", "1-b"]]

MODELS = {
    "two states": (builders.gilbert_elliott(), 3),
    "three symbols": (hi.HMM(CHAIN, [["c", "d", "*"], ["e", "f", "*"]]), 3),
    "ion channel": (builders.aggregated_markov("COC", [(0, 1), (1, 2)]), 4),
    "latent classes": (builders.latent_class(2, 3), 3),
    "left to right": (hi.HMM([["a", "*", 0], [0, "b", "*"], [0, 0, 1]], [[x, "*"] for x in "cde"], [1, 0, 0]), 5),
    "Poisson": (hi.HMM(CHAIN, [{"family": "poisson", "rate": rate} for rate in "uv"]), 2),
}


def cases(model):
    return {frozenset(map(str, case)) for case in hi.singular_locus(model, time_limit=None).cases}


@pytest.mark.parametrize(("model", "longest"), MODELS.values(), ids=MODELS)
def test_the_rank_drops_on_each_case(model, longest):
    locus, rng, names = hi.singular_locus(model, time_limit=None), np.random.default_rng(0), model.parameters
    words = oracle.words(model, longest)
    assert locus.complete and locus.cases
    assert oracle.rank(oracle.jacobian(words, names, oracle.random_point(names, rng))) == locus.generic_rank
    for case in locus.cases + locus.boundary[:1]:
        assert oracle.rank(oracle.jacobian(words, names, oracle.point_on(case, names, rng))) < locus.generic_rank


@pytest.mark.parametrize("model", [builders.gilbert_elliott(), builders.aggregated_markov("COC", [(0, 1), (1, 2)])])
def test_the_rank_drops_nowhere_else_on_a_grid_full_of_coincidences(model):
    locus = hi.singular_locus(model, time_limit=None)
    for values in product([sympy.Rational(1, 4), sympy.Rational(3, 4)], repeat=4):
        point = dict(zip(sympy.symbols(model.parameters), values, strict=True))
        predicted = any(all(f.xreplace(point) == 0 for f in case) for case in locus.cases)
        assert (hi.identifiability(model.with_values(point)).rank < locus.generic_rank) == predicted


def test_two_states_are_singular_at_equal_emissions_or_without_memory():
    assert cases(MODELS["three symbols"][0]) == {frozenset({"-a - b + 1"}), frozenset({"c - e", "d - f"})}
    assert cases(builders.free(2, "normal")) == {frozenset({"mean0 - mean1", "sd0 - sd1"})}
    locus = hi.singular_locus(builders.gilbert_elliott())
    p, r = sympy.symbols("p r")
    assert (set(locus.boundary), locus.assumptions) == ({(p,), (r,)}, (p + r,))


def test_capture_recapture_is_singular_only_on_the_boundary():
    locus = hi.singular_locus(builders.cormack_jolly_seber(4), time_limit=None)
    assert locus.complete and not locus.cases
    assert {str(factor) for (factor,) in locus.boundary} == {"phi1", "phi2", "phi3", "p4"}


def test_without_time_nothing_is_claimed():
    locus = hi.singular_locus(builders.free(3, 2), time_limit=0)
    assert (locus.complete, locus.cases, locus.generic_rank) == (False, (), 9)
    assert "time_limit" in str(locus)
