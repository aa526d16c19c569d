import math

import numpy as np
import pytest
from scipy import integrate, stats

import hmmident as hi
from hmmident.local.divergence import sums
from tests import planted
from tests.local.likelihood.zoo import MOVES, ZOO, free, normal

SEEN = [[1, 0], [0, 1]]


def test_visible_chains_have_closed_forms():
    first, second = np.array(MOVES), np.array([[0.7, 0.3], [0.4, 0.6]])
    steps = np.array([[2 / 3], [1 / 3]]) * first
    assert hi.entropy_rate(hi.HMM(first, SEEN)).value == pytest.approx(-(steps * np.log(first)).sum())
    rate = hi.divergence_rate(hi.HMM(first, SEEN, symbols="ab"), hi.HMM(second, SEEN[::-1], symbols="ba"))
    assert rate.lower <= (steps * np.log(first / second)).sum() <= rate.upper < rate.lower + 1e-10


def test_sequences_against_all_words():
    first, second = (planted.dense(np.random.default_rng(k), 2 + k, 3).floating() for k in range(2))
    p, q = (np.array([x for w, x in planted.word_probabilities(m, 4).items() if len(w) == 4]) for m in (first, second))
    assert hi.entropy_rate(first, length=4).value == pytest.approx(-p @ np.log(p))
    assert hi.divergence_rate(first, second, length=4).value == pytest.approx(p @ np.log(p / q))


def test_simulation_agrees_with_the_bounds(monkeypatch):
    first, second = (planted.dense(np.random.default_rng(k), 3, 2).floating() for k in range(2))
    bounded = hi.entropy_rate(first), hi.divergence_rate(first, second)
    monkeypatch.setattr(sums, "_TREE_WORK", 0)
    drawn = hi.entropy_rate(first, tolerance=1e-4, rng=0), hi.divergence_rate(first, second, rng=0)
    for narrow, wide in zip(bounded, drawn, strict=True):
        assert wide.lower <= narrow.lower <= narrow.upper <= wide.upper and wide.simulated
        assert abs(wide.value - narrow.value) < 4 * wide.standard_error + narrow.upper - narrow.lower


def test_equivalent_models_have_no_divergence():
    rng = np.random.default_rng(0)
    model = planted.dense(rng, 2, 2)
    rate = hi.divergence_rate(model.exact(), planted.split(rng, model).exact(), rng=0)
    assert rate.value == 0 and rate.observations is None


def test_what_the_second_model_cannot_emit_makes_it_infinite():
    rare, never = (hi.HMM([[0.5, 0.5], [1 - stay, stay]], SEEN) for stay in (1e-300, 0))
    assert hi.divergence_rate(rare, never).value == math.inf > hi.divergence_rate(never, rare).value
    laws = {"family": "poisson", "rate": 1}, {"family": "binomial", "n": 100, "p": 0.01}
    assert hi.divergence_rate(*(hi.HMM([[1]], [law]) for law in laws)).value == math.inf


@pytest.mark.parametrize("shift", [1e-4, 3])
def test_normal_laws(shift):
    rate = hi.divergence_rate(hi.HMM([[1]], [normal(0, 1)]), hi.HMM([[1]], [normal(shift, 1)]), rng=0)
    assert abs(rate.value - shift**2 / 2) < 4 * rate.standard_error < 0.04 * rate.value


def test_the_stated_observations_tell_close_coins_apart():
    size = hi.divergence_rate(hi.HMM([[1]], [[0.3, 0.7]]), hi.HMM([[1]], [[0.31, 0.69]])).observations
    assert stats.binom.sf(0.305 * size, size, 0.3) == pytest.approx(0.05, abs=0.003)


def test_one_step_laws_against_quadrature():
    def first(x):
        return (2 * (0.3 * stats.norm.pdf(x, -5) + 0.7 * stats.norm.pdf(x)) + stats.norm.pdf(x, 4)) / 3

    value, _ = integrate.quad(lambda x: first(x) * math.log(first(x) / stats.norm.pdf(x, 0, 3)), -15, 15)
    bounds = hi.marginal_divergence(ZOO["mixture"], hi.HMM([[1]], [normal(0, 3)]))
    assert bounds.value == pytest.approx(value, abs=1e-8) and bounds.converged


def coins(moves, chances, start=None):
    return hi.HMM(moves, [[p, 1 - p] for p in chances], start)


def apart(p, q):
    return stats.entropy([p, 1 - p], [q, 1 - q])


def test_chains_that_never_forget_their_start():
    stay, swap, fair = [[1, 0], [0, 1]], [[0, 1], [1, 0]], coins([[1]], [0.5])
    for first, second, wanted in (
        (fair, coins(stay, [0.5, 0.6], [0.5, 0.5]), 0),
        (fair, coins(stay, [0.51, 0.52], [0.1, 0.9]), apart(0.5, 0.51)),
        (coins(stay, [0.5, 0.6], [0.75, 0.25]), fair, apart(0.6, 0.5) / 4),
        (coins(swap, [0.2, 0.7], [1, 0]), coins(swap, [0.2, 0.7], [0, 1]), (apart(0.2, 0.7) + apart(0.7, 0.2)) / 2),
        (coins(swap, [0.2, 0.7], [1, 0]), coins(swap, [0.2, 0.7]), 0),
    ):
        rate = hi.divergence_rate(first, second, rng=0)
        assert rate.value == pytest.approx(wanted, abs=1e-10) and rate.lower <= wanted <= rate.upper
    mixed = hi.entropy_rate(coins(stay, [0.5, 0.4], [0.5, 0.5]), rng=0)
    assert mixed.value == pytest.approx(math.log(2) - apart(0.4, 0.5) / 2)
    distant = hi.divergence_rate(hi.HMM([[1]], [normal(0, 1)]), hi.HMM(swap, [normal(0, 1), normal(100, 1)]), rng=0)
    assert distant.value == pytest.approx(2500, rel=1e-3)


def parity(chances, start):
    """Symbol 1 swaps the two states, so no word makes two starts agree."""
    p, q = chances
    return hi.IndexedHMM([[[p, 0], [0, q]], [[0, 1 - p], [1 - q, 0]]], start)


@pytest.mark.parametrize("leak", [0.3, 1e-3, 1e-12])
def test_a_transient_state_may_predict_best(leak):
    lingering = coins([[1 - leak, leak], [0, 1]], [0.5, 0.55], [1, 0])
    rate = hi.divergence_rate(coins([[1]], [0.5]), lingering, rng=0)
    assert rate.value == pytest.approx(min(-math.log1p(-leak), apart(0.5, 0.55)), rel=1e-4, abs=0)
    second = hi.HMM([[1 - leak, leak], [0, 1]], [normal(0, 1), normal(1, 1)], [1, 0])
    rate = hi.divergence_rate(hi.HMM([[1]], [normal(0, 1)]), second, rng=0)
    assert rate.value == pytest.approx(-math.log1p(-leak), rel=1e-4, abs=0)


def test_an_early_symbol_may_rule_out_the_best_class():
    first = hi.HMM([[0.999, 0.001], [0, 1]], [[0.5, 0.499, 0.001], [0.5, 0.5, 0]], [1, 0])
    second = hi.HMM([[1, 0], [0, 1]], [[0.5, 0.5, 0], [0.4, 0.4, 0.2]], [0.5, 0.5])
    wanted = 0.001 / (1 - 0.999 * 0.999) * math.log(0.5 / 0.4)
    rate = hi.divergence_rate(first, second, rng=0)
    assert rate.lower <= wanted <= rate.upper < rate.lower + 1e-9


def test_irreducible_chains_may_remember_their_start():
    wanted = (0.4 * apart(0.7, 0.6) + 0.3 * apart(0.6, 0.7)) / 0.7
    for start, share in (([1, 0], 0), ([0, 1], 1), ([0.25, 0.75], 0.75)):
        rate = hi.divergence_rate(parity([0.7, 0.6], start), parity([0.7, 0.6], [1, 0]), rng=0)
        assert rate.value == pytest.approx(share * wanted, rel=1e-2) and rate.lower <= share * wanted <= rate.upper


def test_refusals():
    with pytest.raises(hi.ModelError, match="different data"):
        hi.divergence_rate(ZOO["symbols"], ZOO["mixture"])
    with pytest.raises(hi.ModelError, match="needs numbers"):
        hi.entropy_rate(free(2, 2))
    with pytest.raises(hi.ModelError, match="normal laws"):
        hi.marginal_divergence(ZOO["links"], ZOO["links"])


@pytest.mark.parametrize("emission", [[[0.9, 0.1], [0.2, 0.8]], [normal(0, 1), normal(2, 1)]])
def test_models_that_differ_only_in_a_rare_move(emission):
    first, second = (hi.HMM([[1 - x, x], [x, 1 - x]], emission) for x in (1e-9, 2e-9))
    rate = hi.divergence_rate(first, second, tolerance=0.03, rng=0)
    assert rate.value == pytest.approx(1e-9 * (1 - math.log(2)), rel=0.1, abs=0)


@pytest.mark.parametrize("weight", [0.1, 1e-3, 1e-9])
def test_mass_where_the_first_model_never_goes(weight):
    wider = {"family": "mixture", "weights": [1 - weight, weight], "components": [normal(0, 1), normal(20, 1)]}
    rate = hi.divergence_rate(hi.HMM([[1]], [normal(0, 1)]), hi.HMM([[1]], [wider]), rng=0)
    assert rate.value == pytest.approx(-math.log1p(-weight), rel=1e-5, abs=0)


def test_a_hole_in_a_law_is_not_overlooked():
    laws = [{"family": "categorical", "probabilities": row} for row in ([0.5, 0, 0.5], [0.3, 0.4, 0.3])]
    first, second = hi.HMM([[0, 1], [0, 1]], laws[::-1], [1, 0]), hi.HMM(SEEN, laws, [0.5, 0.5])
    with pytest.raises(hi.ModelError, match="Give length"):
        hi.divergence_rate(first, second)
