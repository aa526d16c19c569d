"""Ranks with emission laws, against densities on a grid and against expanded alphabets."""

from fractions import Fraction
from itertools import product

import mpmath
import numpy as np
import pytest

import hmmident as hi
from tests.local.identifiability import oracle

MOVES = [["1-a", "a"], ["b", "1-b"]]


def law(family, **parameters):
    return {"family": family, **parameters}


def normal(mean, sd):
    return law("normal", mean=mean, sd=sd)


def mixture(*components):
    return law("mixture", weights=["*"] * len(components), components=list(components))


def marks(chances):
    return law("independent", channels=[law("bernoulli", p=p) for p in chances])


def one_state(emission, **options):
    return hi.identifiability(hi.HMM([[1]], [emission], **options), rng=0)


@pytest.mark.parametrize("length", [1, 2])
@pytest.mark.parametrize("second", [(2, 3), (0, 3), (0, 1)])
def test_normal_laws_agree_with_densities_on_a_grid(length, second):
    values = {"a": Fraction(1, 3), "b": Fraction(1, 5), "m": 0, "s": 1, "n": second[0], "t": second[1]}

    def densities(v):
        emission = [[mpmath.npdf(x, *pair) for x in range(-2, 5)] for pair in [(v["m"], v["s"]), (v["n"], v["t"])]]
        joint = oracle.joint_of([[1 - v["a"], v["a"]], [v["b"], 1 - v["b"]]], emission)
        return oracle.words(np.array([v["b"], v["a"]]) / (v["a"] + v["b"]), joint, length)

    model = hi.HMM(MOVES, [normal("m", "s"), normal("n", "t")], length=length, values=values)
    for variant in (model, model.floating()):
        result = hi.identifiability(variant, rng=0)
        assert (result.rank, set(result.unidentifiable)) == oracle.analyse(densities, values)
        assert result.verify()


@pytest.mark.parametrize(("trials", "components"), [(1, 2), (2, 2), (3, 2), (4, 3), (5, 3), (100_000, 3)])
def test_binomial_mixtures_need_enough_trials(trials, components):
    parts = [law("binomial", n=trials, p=f"p{k}") for k in range(components)]
    assert one_state(mixture(*parts)).rank == min(trials, 2 * components - 1)
    values = {f"p{k}": 0.21234567891234567 * (k + 1) for k in range(components)}
    values |= {f"emission[0].weights[{k}]": 0.31234567891234567 for k in range(components - 1)}
    assert one_state(mixture(*parts), values=values).rank == min(trials, 2 * components - 1)


def test_marks_agree_with_their_expanded_alphabet():
    chances = [[f"p{state}{mark}" for mark in range(4)] for state in range(3)]
    rows = [["*".join(word) for word in product(*((p, f"(1-{p})") for p in row))] for row in chances]
    compact, expanded = (
        hi.identifiability(hi.HMM(np.eye(3, dtype=int), emission, ["*"] * 3, length=1))
        for emission in (list(map(marks, chances)), rows)
    )
    assert compact.rank == expanded.rank == 13 and compact.deficiency == 1


def test_many_marks_are_not_expanded():
    rng = np.random.default_rng(0)
    chances = rng.uniform(size=(3, 60))[[0, 1, 2, 2]]
    result = hi.identifiability(hi.HMM(rng.dirichlet(np.ones(4), 4), list(map(marks, chances))), rng=rng)
    assert (result.deficiency, result.generic_rank) == (2, 252)


def test_tied_laws_act_like_one_symbol():
    free = [["*"] * 3] * 3
    tied = hi.identifiability(hi.HMM(free, [law("poisson", rate=rate) for rate in ("r", "r", "s")]))
    assert (tied.rank, tied.deficiency) == (6, 2) and tied.is_estimable("r")


def test_equal_laws_are_seen_across_families():
    diagonal = law("multivariate_normal", mean=["m", "n"], covariance=[["s^2", 0], [0, "t^2"]])
    channels = law("independent", channels=[normal("m", "s"), normal("n", "t")])
    correlated = diagonal | {"covariance": [["s^2", "c"], ["c", "t^2"]]}
    assert one_state(mixture(diagonal, channels)).deficiency == 1
    assert one_state(mixture(correlated, channels)).identifiable
    counts = [law("binomial", n=2, p="p"), ["(1-p)^2", "2*p*(1-p)", "p^2"]]
    assert one_state(mixture(*counts)).rank == 1
    assert one_state(mixture(law("exponential", rate="r"), normal("r", "r"))).identifiable


def test_a_fitted_multivariate_normal_model_counts_each_covariance_once():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(2, 3, 3))
    laws = [law("normal", mean=rng.normal(size=3), covariance=factor @ factor.T) for factor in factors]
    result = hi.identifiability(hi.HMM(rng.dirichlet([1, 1], 2), laws))
    assert result.rank == 2 + 2 * 9 and result.unique and result.verify()
    assert hi.identifiability(hi.HMM(rng.dirichlet([1, 1], 2), [laws[0]] * 2)).rank == 9


def test_fitted_mixtures_are_identifiable_unless_components_coincide():
    def model(means):
        laws = [mixture(*(normal(mean, 1.25) for mean in pair)) | {"weights": [0.3, 0.7]} for pair in means]
        return hi.HMM([[0.9, 0.1], [0.3, 0.7]], laws)

    for means, rank in [([(0, 1), (1, 3)], 12), ([(0, 1), (2, 2)], 9)]:
        for variant in (model(means), model(means).floating()):
            result = hi.identifiability(variant, rng=0)
            assert result.rank == rank and result.verify()


def test_means_equal_up_to_rounding_are_equal():
    def rank(mean):
        return hi.identifiability(hi.HMM([[0.9, 0.1], [0.3, 0.7]], [normal(0.3, 1), normal(mean, 1)], exact=False)).rank

    assert (rank(0.1 + 0.2), rank(0.3003)) == (2, 6)
