"""Models at the edges of each arithmetic, on which a shortcut would give a wrong verdict."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import hmmident as hi
from tests.planted import Planted, dense, slow, split, split_past, stochastic

STICKY, COINS = [[0.9, 0.1], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]]
NAMED = [["1-p", "p"], ["r", "1-r"]]
THIRDS = [[0.333] * 3] * 3


def normal(mean, sd=1):
    return {"family": "normal", "mean": mean, "sd": sd}


def poisson(rate):
    return {"family": "poisson", "rate": rate}


def binomial(n, p):
    return {"family": "binomial", "n": n, "p": p}


def halves(*components):
    return {"family": "mixture", "weights": [0.5, 0.5], "components": list(components)}


def single(emission, exact=None):
    return hi.HMM([[1]], [emission], exact=exact)


def fast_channel(emission):
    return hi.HMM(
        rates=[[-1234.5, 617.3, 617.3], [1, -1, 0], [1, 0, -1]], emission=[emission, *COINS], initial=[1, 0, 0]
    )


DIFFERENT = {
    "variances that underflow": [single(normal(0, sd), False) for sd in (1e-200, 2e-200)],
    "variances that overflow": [single(normal(0, sd)) for sd in (1e200, 2e200)],
    "huge Poisson rates": [single(poisson(rate)) for rate in (1e20, 2e20)],
    "rare marks": [single(binomial(1, p), False) for p in (1e-20, 2e-20)],
    "a long mean": [hi.HMM([[a, b], [0.3, 0.7]], [normal(1000.5), normal(3)]) for a, b in ((0.9, 0.1), (0.85, 0.15))],
    "a large mean": [hi.HMM(THIRDS, [normal(mean), normal(0), normal(1)]) for mean in (1000, 1001)],
    "a large rate": [fast_channel([0.9, 0.1]), fast_channel([0.85, 0.15])],
    "many trials": [single(halves(*(binomial(10**5, p) for p in (0.499001, 0.500999)))), single(binomial(10**5, 0.5))],
    "unequal trials": [single(binomial(50_000, 0.4)), single(binomial(40_000, 0.5))],
    "a rate of zero": [single(poisson(0)), single(poisson(0.1))],
    "I + Q is singular": [
        hi.HMM(rates=[["-a", "a"], ["1-a", "a-1"]], emission=[[1, 0], [0, 1]]),
        hi.HMM(rates=[[0]], emission=[["1-a", "a"]]),
    ],
    "the other branch of a root": [single(normal("sqrt(x^2)")), single(normal("x"))],
    "values far from 0": [single(poisson(rate)) for rate in ("log(x-5)", "2*log(x-5)")],
    "formulas too long to expand": [hi.HMM([["*"] * size] * size, [["*", "*"]] * size) for size in (8, 7)],
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_difference_is_found_and_shown(name):
    found = hi.compare(*DIFFERENT[name], rng=0)
    assert found.equivalent is False and found.verify()
    assert found.probabilities[0] != found.probabilities[1]


def test_rounded_decimals_that_sum_to_one_match_those_that_do_not():
    typed = hi.HMM([[1]], [[0.125, 0.125, 0.75]])
    rounded = hi.HMM([[1]], [[0.124, 0.126, 0.751]])
    assert typed.exact and not rounded.exact and hi.compare(typed, rounded).equivalent


@pytest.mark.parametrize("seed", range(8))
def test_the_last_state_of_a_rounded_slow_chain_counts(seed):
    rng = np.random.default_rng(seed)
    planted = split_past(rng, slow(rng, 2 + seed % 3, 3), state=0)
    model = hi.HMM(*(np.vectorize(lambda x: float(f"{float(x):.4g}"))(part) for part in planted))
    assert model.exact or hi.structure(model).order in (2 + seed % 3, None)


@pytest.mark.parametrize("seed", range(30))
def test_rounding_does_not_hide_a_rare_state(seed):
    rng = np.random.default_rng(seed)
    base = dense(rng, 3 + seed % 3, 4)
    weights = base.transition.copy()
    weights[:, -1] = Fraction(1, 250)
    base = base._replace(transition=stochastic(weights))
    changed = base._replace(emission=np.vstack([base.emission[:-1], stochastic([[9, 1, 1, 1]])]))
    one, other, same = (each.floating(True, decimals=3) for each in (base, changed, split_past(rng, base)))
    assert hi.compare(one, other).equivalent is not True and hi.compare(one, same).equivalent is not False


@pytest.mark.parametrize("decimals", [5, 6, 8])
@pytest.mark.parametrize("states", [3, 6, 12])
def test_a_rounded_redundancy_is_repaired(states, decimals):
    rng = np.random.default_rng(states)
    base = dense(rng, states, 4)
    one, other = (each.floating(decimals=decimals) for each in (split(rng, base), split_past(rng, base)))
    assert hi.compare(one, other).equivalent and hi.structure(other).order == states


@pytest.mark.parametrize("seed", range(40))
def test_floating_similarity_meets_its_equations(seed):
    rng = np.random.default_rng(seed)
    rows = ((rng.random((5, width)) < 0.2) + np.eye(width, dtype=int)[rng.integers(width, size=5)] for width in (5, 2))
    base = Planted(*map(stochastic, rows), stochastic(np.eye(5, dtype=int)[0]))
    found = hi.compare(base.floating(), split_past(rng, base).floating())
    (a, b), link = found.realizations, found.similarity
    assert np.allclose(a.initial @ link, b.initial) and np.allclose(a.joint @ link, link @ b.joint)


@pytest.mark.parametrize("emission", [[["a", "*"], ["b", "*"]], [poisson("a"), poisson("b")]])
def test_states_with_one_past_merge_for_all_values(emission):
    found = hi.minimize(hi.HMM([["1-p", "p"]] * 2, emission))
    assert (found.order, found.size, found.faults[0].kind) == (1, 1, "same past") and found.verify()


def test_an_identity_between_functions_is_not_taken_for_minimality():
    model = hi.HMM(NAMED, [poisson("exp(x+y)"), poisson("exp(x)*exp(y)")])
    assert hi.structure(model).is_minimal is None and "the order is 1" in str(hi.minimize(model))


def test_assumptions_do_not_depend_on_earlier_analyses():
    fresh, used = (hi.HMM(NAMED, [["a", "*"], ["b", "*"]]) for _ in range(2))
    used.probability([0, 1])
    assert hi.structure(used).assumptions == hi.structure(fresh).assumptions


def test_symbolic_results_can_be_pickled():
    first, second = hi.HMM(NAMED, COINS), hi.HMM([["1-r", "r"], ["p", "1-p"]], COINS[::-1])
    found = pickle.loads(pickle.dumps(hi.compare(first, second)))
    assert found.verify() and found.relabelling == (1, 0)
    assert pickle.loads(pickle.dumps(hi.structure(first))).quotient.order == 2


def test_a_tiny_exact_difference_is_printed():
    tiny = Fraction(1, 10**40)
    assert "difference" in str(hi.compare(single([0.5, 0.5]), single([Fraction(1, 2) + tiny, Fraction(1, 2) - tiny])))


def test_indexed_matrices_are_not_aligned_with_laws():
    with pytest.raises(hi.ModelError, match="Y-indexed"):
        hi.align(hi.HMM(STICKY, COINS).indexed(), hi.HMM(STICKY, [binomial(1, 0.1), binomial(1, 0.8)]))


@pytest.mark.parametrize("seed", range(4))
def test_floating_steps_have_the_order_of_exact_ones(seed):
    rng = np.random.default_rng(seed)
    model = split_past(rng, dense(rng, 4, 2))
    steps = [{"emission": model.emission, "transition": model.transition}] * 7
    assert [hi.structure(hi.TimeVaryingHMM(steps, model.initial, exact=e)).order for e in (True, False)] == [4, 4]
