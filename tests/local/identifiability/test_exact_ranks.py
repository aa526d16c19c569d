"""Exact and generic ranks, against enumerated words, SymPy and published counts."""

import pickle
from fractions import Fraction
from itertools import product

import mpmath
import numpy as np
import pytest
import sympy

import hmmident as hi
from hmmident.local.identifiability import methods
from tests import planted
from tests.local.identifiability import oracle

HALF = Fraction(1, 2)


def irregular(rng, kind):
    """A 3-state binary model with one of the features that lower a rank."""
    model = planted.dense(rng, 3, 2)
    if kind == "split":
        return planted.split(rng, planted.dense(rng, 2, 2))
    if kind == "alike":
        return model._replace(emission=model.emission[[0, 0, 1]])
    if kind == "aggregated":
        return model._replace(emission=planted.stochastic([[1, 0], [1, 0], [0, 1]]))
    if kind == "singular":
        return model._replace(transition=model.transition[[0, 0, 1]])
    if kind == "memoryless":
        return model._replace(transition=model.transition[[0, 0, 0]])
    return planted.KINDS[kind](rng, 3, 2)


KINDS = ["split", "alike", "aggregated", "singular", "memoryless", "dense", "sparse", "slow"]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_ranks_and_names_agree_with_enumerated_words(seed, kind):
    rng = np.random.default_rng(seed)
    model = irregular(rng, kind)
    for stationary, known, length in [(False, False, 3), (False, True, None), (kind != "slow", False, None)]:
        result = hi.identifiability(model.exact(stationary, length=length), known, rng=rng)
        rank, moved = oracle.of_numbers(model, length or 5, stationary, known)
        assert result.rank == rank
        assert set(result.unidentifiable) & set(result.parameters) == moved
        assert result.failure_probability <= 1e-12
        assert result.verify()


@pytest.mark.parametrize("kind", ["split", "even split", "alike", "aggregated", "unreached", "indexed split"])
@pytest.mark.parametrize("start", ["stationary", "free", "known", "partial"])
def test_the_theory_for_large_models_agrees_with_words(monkeypatch, kind, start):
    rng = np.random.default_rng(len(kind) + len(start))
    model = planted.split(rng, planted.dense(rng, 4, 3)) if "split" in kind else planted.dense(rng, 5, 3)
    if kind == "even split":
        whole, copies = planted.dense(rng, 4, 3), [0, 1, 2, 3, 1]
        weights = np.vstack([whole.transition[copies], whole.initial])[:, copies] * [1, HALF, 1, 1, HALF]
        model = planted.Planted(weights[:5], whole.emission[copies], weights[5])
    if kind == "alike":
        model = model._replace(emission=model.emission[[0, 0, 0, 1, 2]])
    if kind == "aggregated":
        model = model._replace(emission=planted.stochastic(np.eye(3, dtype=int)[[0, 0, 0, 1, 1]]))
    if kind == "unreached":
        weights = rng.integers(1, 50, (6, 5)) * [0, 1, 1, 1, 1] + np.eye(6, 5, dtype=int)
        model = model._replace(transition=planted.stochastic(weights[:5]), initial=planted.stochastic(weights[5]))
    if start == "partial":
        model = model._replace(initial=planted.stochastic([0, 1, 2, 0, 3]))
    exact = model.exact(start == "stationary")
    exact = exact.indexed() if "indexed" in kind else exact
    by_words = hi.identifiability(exact, start == "known", rng=rng)
    monkeypatch.setattr(methods, "_LARGE", 0)
    for variant in (exact, exact.floating()):
        by_theory = hi.identifiability(variant, start == "known", rng=rng)
        for answer in ("rank", "generic_rank", "unidentifiable"):
            assert getattr(by_theory, answer) == getattr(by_words, answer)
        assert len(by_theory.parameters_to_fix) == by_words.deficiency
        assert start != "partial" or by_theory.verify()


def test_directions_span_the_null_space_of_sympys_jacobian():
    p, r, k, h = symbols = sympy.symbols("p r k h")
    transition, emission = sympy.Matrix([[1 - p, p], [r, 1 - r]]), sympy.Matrix([[k, 1 - k], [h, 1 - h]])
    values = dict(zip("prkh", map(Fraction, ["1/4", "3/4", "9/10", "1/5"]), strict=True))
    letters = [sympy.diag(*emission[:, y]) * transition for y in range(2)]
    words = [sum(sympy.Matrix([[r, p]]) / (p + r) * a * b * c) for a, b, c in product(letters, repeat=3)]
    jacobian = sympy.Matrix(words).jacobian(symbols).subs(values)
    result = hi.identifiability(hi.HMM(transition, emission, values=values))
    assert (result.rank, result.generic_rank, result.singular) == (jacobian.rank(), 4, True)
    directions = sympy.Matrix(result.directions)
    assert directions.rank() == 4 - jacobian.rank() and (jacobian * directions.T).is_zero_matrix
    assert result.is_estimable((r * k + p * h) / (p + r)) and not result.is_estimable(k)


@pytest.mark.parametrize(("states", "symbols"), [(2, 2), (3, 2), (4, 3), (7, 2)])
def test_free_models_have_the_published_dimensions(states, symbols):
    pair = hi.identifiability(hi.HMM([["*"] * states] * states, [["*"] * symbols] * states))
    assert pair.rank == states * (states + symbols - 2) and pair.unique and pair.failure_probability == 0
    indexed = hi.identifiability(hi.IndexedHMM([[["*"] * states] * states] * symbols))
    assert indexed.rank == states**2 * (symbols - 1) and not indexed.unique


def test_large_models_are_answered_without_their_jacobian():
    rng = np.random.default_rng(0)
    split = hi.identifiability(planted.split(rng, planted.dense(rng, 79, 3)).exact(), rng=rng)
    assert (len(split.parameters), split.deficiency, split.generic_rank) == (6559, 81, 6559)
    aggregated = hi.identifiability(hi.HMM([["*"] * 80] * 80, np.eye(2, dtype=int)[np.arange(80) % 2]), rng=rng)
    assert aggregated.rank == 80**2 - 2 * 40**2


def test_a_job_past_the_limit_is_refused():
    with pytest.raises(hi.ModelError, match="limit"):
        hi.identifiability(hi.HMM([["*"] * 80] * 80, [["*", "*"]] * 80, length=3))


def test_partial_values_fix_the_point_but_not_the_unknowns():
    channel = hi.builders.gilbert_elliott()
    assert hi.identifiability(channel.with_values({"k": HALF})).rank == 4
    result = hi.identifiability(channel.with_values({"k": HALF, "h": HALF}))
    assert (result.rank, result.generic_rank, len(result.parameters)) == (1, 4, 4)


def test_a_known_start_holds_its_own_parameters_and_reveals_shared_ones():
    def occupancy(start):
        return hi.HMM([[1, 0], [0, 1]], [["1-p*q", "p*q"], [1, 0]], start, length=1)

    own = hi.identifiability(occupancy(["psi", "*"]), known_initial=True)
    assert (own.parameters, own.rank) == (("p", "q"), 1)
    shared = hi.identifiability(occupancy(["q", "*"]), known_initial=True)
    assert shared.identifiable and shared.verify()


def test_capture_recapture_confounds_its_last_two_parameters():
    result = hi.identifiability(hi.builders.cormack_jolly_seber(7))
    assert (result.rank, set(result.unidentifiable), result.shortest_length) == (11, {"phi6", "p7"}, 3)
    for function in ("phi6*p7", "phi1/p2", "log(phi6)+log(p7)", "sqrt(phi6*p7)", "exp(phi6*p7)", "3"):
        assert result.is_estimable(function) is True
    for function in ("phi6", "phi6+p7", "sqrt(phi6)*p7", "exp(phi6)*exp(p7)"):
        assert result.is_estimable(function) is False
    assert pickle.loads(pickle.dumps(result)).is_estimable("phi6*p7") and result.verify()


def test_fixing_the_suggested_parameters_leaves_an_identifiable_model():
    model = hi.builders.aggregated_markov(["closed", "closed", "open"])
    result = hi.identifiability(model)
    assert (result.rank, len(result.parameters_to_fix)) == (4, 2)
    assert hi.identifiability(model.at({key: Fraction(3, 7) for key in result.parameters_to_fix})).identifiable


def test_ranks_by_length_agree_with_enumerated_words():
    model = planted.dense(np.random.default_rng(1), 3, 2)
    result = hi.identifiability(model.exact(stationary=True))
    expected = tuple(oracle.of_numbers(model, length, True)[0] for length in range(1, 6))
    assert result.ranks_by_length(5) == expected == (1, 2, 4, 7, 9) and result.shortest_length == 5


def test_a_rank_may_pause_before_it_grows():
    delay = np.eye(12, k=1, dtype=int).astype(object)
    delay[-1, -1] = 1
    model = hi.HMM(delay, [["a", "*"], *[[1, 0]] * 10, ["b", "*"]], np.eye(12, dtype=int)[0])
    assert hi.identifiability(model).ranks_by_length() == (*[1] * 11, 2, 2)


def test_two_observations_at_any_times_determine_a_visible_chain_in_continuous_time():
    result = hi.identifiability(hi.HMM(rates=[["*"] * 3] * 3, emission=np.eye(3, dtype=int)))
    assert result.ranks_by_length() == (2, 6, 6)


def covariate_model(entry, covariates):
    return hi.Cohorts([hi.HMM([[1]], [[entry.format(x=x), "*"]]) for x in covariates])


@pytest.mark.parametrize(
    ("entry", "rank"),
    [
        ("expit(a+b*{x})", 2),
        ("c*expit(a+b*{x})", 3),
        ("c*exp(-a-b*{x})", 2),
        ("exp(-a*{x})*exp(-b*{x})", 1),
        ("c*exp(-a*{x})+d*exp(-a*{x}/7)^7", 2),
        ("c/(1+exp(-a-b*{x}))-d*expit(a+b*{x})", 3),
        ("exp(-exp(a+b*{x})*c)", 2),
        ("exp(-(a*{x})^k*c)", 2),
        ("(log(a)+log(b))/log(a*b)*c", 1),
        ("sqrt(a*{x})*sqrt(b)/9", 1),
        ("sqrt(a+b*{x})/9", 2),
    ],
)
def test_functions_keep_their_identities(entry, rank):
    result = hi.identifiability(covariate_model(entry, [0.5, 1, 1.5, 2, 3.25]), rng=0)
    assert result.rank == rank and result.verify()
    assert ("interval" in result.method) == any(part in entry for part in ("log", "sqrt", "^k", "exp(-exp"))


def test_functions_at_a_point_agree_with_differences():
    years, values = [1990, 2000, 2010, 2020], {"c": HALF, "a": Fraction(1, 5), "b": 0}
    result = hi.identifiability(covariate_model("c*expit(a+b*{x})", years).with_values(values))
    rank, moved = oracle.analyse(lambda v: [v["c"] / (1 + mpmath.exp(-v["a"] - v["b"] * x)) for x in years], values)
    assert (result.rank, result.generic_rank, set(result.unidentifiable)) == (rank, 3, moved) == (2, 3, {"a", "c"})
