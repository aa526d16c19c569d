import json

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, linprog, minimize
from scipy.special import rel_entr
from scipy.stats import entropy

from hmmident import InfeasibleError, ModelError, em
from hmmident.em.rate import interior, newton_system

SOURCE, TABLE = np.array([0.5, 0.3, 0.2]), np.array([[0.0, 1, 2], [1, 2, 0], [3, 0, 1]])
HAMMING = 1 - np.eye(2)


def binary_entropy(p):
    return entropy([p, 1 - p])


def information(joint, channel):
    pairs = joint[..., None] * channel
    given = joint / np.maximum(joint.sum(1, keepdims=True), 1e-300)
    return rel_entr(pairs, given[..., None] * pairs.sum(1, keepdims=True)).sum()


def assert_encloses(found, value):
    assert found.converged
    assert found.lower <= value <= found.upper + 1e-15
    assert found.upper - found.lower <= 1e-9


def assert_certified(joint, costs, limits, equality=False, **options):
    found = em.conditional_rate_distortion(joint, costs, limits, equality, **options)
    assert found.converged
    assert found.channel.min() >= 0
    assert found.channel.sum(-1) == pytest.approx(1, abs=1e-13)
    assert found.lower - 1e-11 <= information(joint, found.channel) <= found.upper + 1e-13
    excess = (found.distortion - limits) / np.abs(costs[np.isfinite(costs)]).max(initial=1e-300)
    assert np.max(np.abs(excess) if equality else excess) <= 1e-11
    return found


@pytest.mark.parametrize("limit", [0, 1e-300, 1e-14, 1e-6, 0.1, 0.3 - 1e-6, 0.3 - 1e-12])
@pytest.mark.parametrize("scale", [1, 2.0**-60, 2.0**300])
def test_binary_source_along_its_whole_curve(limit, scale):
    found = em.rate_distortion([0.7, 0.3], scale * HAMMING, scale * limit)
    assert_encloses(found, binary_entropy(0.3) - binary_entropy(limit))


def test_a_large_offset_and_negative_distortions_cost_no_accuracy():
    found = em.rate_distortion([0.7, 0.3], HAMMING - 2.0**30, 0.125 - 2.0**30)
    assert_encloses(found, binary_entropy(0.3) - binary_entropy(0.125))
    assert found.multiplier == pytest.approx(np.log(7), rel=1e-4)


@pytest.mark.parametrize("forbidden", [np.inf, 1e12, 1e300])
def test_erasures(forbidden):
    assert_encloses(em.rate_distortion([0.5, 0.5], [[0, forbidden, 1], [forbidden, 0, 1]], 0.25), 0.75 * np.log(2))


@pytest.mark.parametrize("method", ["fast", "em", "em-bisection", "em-joint"])
def test_the_example_of_the_paper(method):
    found = em.rate_distortion(SOURCE, TABLE, 1.5, equality=True, method=method, gap=1e-7)
    assert found.converged
    assert found.rate == pytest.approx(0.100039, abs=1e-6)
    assert found.multiplier == pytest.approx(-0.522814, abs=1e-5)
    assert found.channel[0] == pytest.approx([0.0855598, 0.22431, 0.69013], abs=1e-4)


def test_algorithms_9_and_11_have_the_same_iterates_within_the_bound():
    nine, eleven = (em.rate_distortion(SOURCE, TABLE, 0.5, method=m, max_iterations=9) for m in ("em", "em-joint"))
    assert nine.history == pytest.approx(eleven.history, abs=1e-10)
    assert (nine.history - 0.173021 <= np.log(3) / np.arange(1, 11)).all()


@pytest.mark.parametrize("method", ["fast", "em", "em-bisection"])
@pytest.mark.parametrize("cap", [0, 2])
def test_the_iteration_cap_gives_true_bounds_and_no_convergence(method, cap):
    found = em.rate_distortion(SOURCE, TABLE, 0.5, method=method, max_iterations=cap)
    assert (found.converged, found.status) == (False, "iteration limit")
    assert found.lower < 0.173021 < found.upper
    assert "wider than asked" in repr(found)


def test_an_interrupt_keeps_true_bounds(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(interior, "_advance", interrupt)
    found = em.rate_distortion(SOURCE, TABLE, 0.5)
    assert found.status == "interrupted"
    assert found.lower < 0.173021 < found.upper


@pytest.mark.parametrize("method", ["fast", "em"])
@pytest.mark.parametrize("limits", [(0.1, 0.2), (0.1, 0.45), (0, 0.2), (0.1, np.inf)])
def test_independent_bits_with_a_limit_each(limits, method):
    costs = [np.kron(HAMMING, np.ones((2, 2))), np.kron(np.ones((2, 2)), HAMMING)]
    found = em.rate_distortion(np.kron([0.7, 0.3], [0.6, 0.4]), costs, limits, method=method)
    rates = [binary_entropy(p) - binary_entropy(min(p, limit)) for p, limit in zip((0.3, 0.4), limits, strict=True)]
    assert_encloses(found, sum(rates))


@pytest.mark.parametrize("method", ["fast", "em", "em-bisection", "em-joint"])
def test_side_information(method):
    found = em.conditional_rate_distortion([[0.4, 0.1], [0, 0], [0.1, 0.4]], HAMMING, 0.05, method=method)
    assert_encloses(found, binary_entropy(0.2) - binary_entropy(0.05))


def test_a_distortion_that_depends_on_the_side_information():
    found = em.conditional_rate_distortion([[0.4, 0.1], [0.1, 0.4]], [HAMMING, 1 - HAMMING], 0.05)
    assert_encloses(found, binary_entropy(0.2) - binary_entropy(0.05))


def test_equality_at_rate_zero_and_at_the_largest_distortion():
    silent = em.rate_distortion(SOURCE, TABLE, 1.0, equality=True)
    assert (silent.rate, silent.distortion) == (0, pytest.approx(1))
    assert_encloses(em.rate_distortion(SOURCE, TABLE, 2.2, equality=True), entropy(SOURCE))


def test_an_unused_letter_goes_to_its_best_output():
    found = em.rate_distortion([0.7, 0, 0.3], [[0, 1], [np.inf, 5], [1, 0]], 0.1)
    assert_encloses(found, binary_entropy(0.3) - binary_entropy(0.1))
    assert found.channel[1].tolist() == [0, 1]
    assert json.loads(json.dumps(found.to_dict()))["converged"]


def random_problem(seed):
    rng = np.random.default_rng(seed)
    measures, sides, (inputs, outputs) = rng.choice([1, 1, 2, 3]), rng.choice([1, 2]), rng.integers(2, 5, 2)
    joint = rng.dirichlet(np.ones(sides * inputs)).reshape(sides, inputs)
    costs = rng.integers(-2, 3, (measures, inputs, outputs)) + seed % 2 * rng.random((measures, inputs, outputs))
    channel = 0.8 * np.eye(outputs)[costs.sum(0).argmin(1)] + 0.2 / outputs
    return joint, costs, (joint.sum(0)[:, None] * channel * costs).sum((1, 2)), channel


@pytest.mark.parametrize("seed", range(16))
def test_no_general_solver_gets_below_the_lower_bound(seed):
    joint, costs, limits, channel = random_problem(seed)
    found, shape = assert_certified(joint, costs, limits), (*joint.shape, costs.shape[-1])
    rows = np.kron(np.eye(joint.size), np.ones(shape[-1]))
    means = (joint[..., None] * costs[:, None]).reshape(len(costs), -1)
    peer = minimize(
        lambda flat: information(joint, flat.reshape(shape)),
        np.broadcast_to(channel, shape).ravel(),
        bounds=[(1e-12, 1)] * rows.shape[1],
        constraints=[LinearConstraint(rows, 1, 1), LinearConstraint(means, ub=limits)],
        tol=1e-11,
    )
    assert found.lower - 1e-9 <= peer.fun <= found.upper + 1e-4


@pytest.mark.parametrize("seed", range(40))
def test_degenerate_problems_reach_the_gap(seed):
    joint, costs, limits, _ = random_problem(seed)
    corner = costs[:, np.arange(joint.shape[1]), costs.sum(0).argmin(1)] @ joint.sum(0)
    limits = corner + [0, 1e-9, 1e-4, 1, 4][seed % 5] * (limits - corner)
    doubled = np.concatenate([costs, costs, np.full_like(costs, np.inf)], axis=-1)
    found = assert_certified(joint, doubled, limits, equality=seed % 3 == 0)
    assert found.rate == pytest.approx(assert_certified(joint, costs, limits, equality=seed % 3 == 0).rate, abs=1e-9)


@pytest.mark.parametrize("equality", [False, True])
@pytest.mark.parametrize("limit", [1e-12, 1e-9, 0.1])
def test_limits_that_repeat_each_other_to_rounding(limit, equality):
    costs = np.array([HAMMING + 2, 3 * HAMMING + [[1], [2]], HAMMING])
    found = em.rate_distortion([0.7, 0.3], costs, [2 + limit, 1.3 + 3 * limit, limit], equality)
    assert found.converged
    assert found.rate == pytest.approx(binary_entropy(0.3) - binary_entropy(limit), abs=1e-9)


@pytest.mark.parametrize("seed", [432, 639, 857, 1133, 1938])
def test_several_limits_just_inside_an_edge(seed):
    joint, costs, limits, _ = random_problem(seed)
    corner = costs[:, np.arange(joint.shape[1]), costs.sum(0).argmin(1)] @ joint.sum(0)
    near = assert_certified(joint, costs, corner + 1e-12 * (limits - corner), equality=True)
    assert near.rate == pytest.approx(assert_certified(joint, costs, corner, equality=True).rate, abs=2e-9)


@pytest.mark.parametrize("direct_size", [512, 100])
def test_large_alphabets_by_every_linear_solver(direct_size, monkeypatch):
    for module in interior, newton_system:
        monkeypatch.setattr(module, "DIRECT_SIZE", direct_size)
    uniform, grid = np.full((1, 200), 1 / 200), np.linspace(-6, 6, 200)
    assert_encloses(
        assert_certified(uniform, 1 - np.eye(200), 0.1), np.log(200) - binary_entropy(0.1) - np.log(199) / 10
    )
    normal = np.exp(-(grid[None] ** 2) / 2)
    found = assert_certified(normal / normal.sum(), (grid[:, None] - grid) ** 2, 0.25)
    assert found.rate == pytest.approx(np.log(2), abs=1e-6)
    assert_certified(np.vstack([uniform, normal / normal.sum()]) / 2, np.random.default_rng(0).random((200, 300)), 0.2)


def test_infeasible_limits_name_the_nearest_feasible_ones():
    for arguments, least in ((TABLE + 1, 0.9), 1), ((TABLE, 2.3, True), 2.2), ((TABLE + np.inf, 1), np.inf):
        with pytest.raises(InfeasibleError) as refusal:
            em.rate_distortion(SOURCE, *arguments)
        assert refusal.value.least == pytest.approx(least)
    costs = np.array([TABLE, 3 - TABLE])
    with pytest.raises(InfeasibleError, match="together") as refusal:
        em.rate_distortion(SOURCE, costs, [1, 1.5])
    assert sum(refusal.value.least) == pytest.approx(3)
    means = (SOURCE[:, None] * costs).reshape(2, -1)
    assert linprog(np.zeros(9), means, refusal.value.least, np.kron(np.eye(3), np.ones(3)), np.ones(3)).success
    assert em.rate_distortion(SOURCE, costs, refusal.value.least).converged


@pytest.mark.parametrize("equality", [False, True])
def test_the_nearest_of_many_infeasible_limits_are_on_the_edge(equality):
    source, costs = np.full(70, 1 / 70), np.random.default_rng(0).random((12, 70, 5))
    with pytest.raises(InfeasibleError) as refusal:
        em.rate_distortion(source, costs, np.full(12, 0.2), equality)
    means, nearest = costs.reshape(12, -1) / 70, np.array(refusal.value.least)
    rows = np.kron(np.eye(70), np.ones(5))
    assert [linprog(np.zeros(350), means, nearest + e, rows, np.ones(70)).success for e in (0, -1e-5)] == [True, False]


def test_curves():
    curve = em.rate_distortion_curve([0.7, 0.3], HAMMING, 7)
    assert curve.converged
    assert curve.limits == pytest.approx(np.linspace(0, 0.3, 7))
    assert curve.rates == pytest.approx([binary_entropy(0.3) - binary_entropy(d) for d in curve.limits], abs=1e-9)
    shuffled = em.rate_distortion_curve([[0.4, 0.1], [0.1, 0.4]], [HAMMING, HAMMING], [[0.1, 0.2], [0.3, 0.05]])
    assert shuffled.rates == pytest.approx([binary_entropy(0.2) - binary_entropy(d) for d in (0.1, 0.05)], abs=1e-9)
    floor = em.rate_distortion_curve(
        [0.25] * 4, np.where(np.kron(np.eye(2), np.ones((2, 2))), 1 - np.eye(4), np.inf), 3
    )
    assert floor.rates[[0, -1]] == pytest.approx(np.log([4, 2]), abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 2], HAMMING, 0.1), {}, "sums to 3"),
        (([1.5, -0.5], HAMMING, 0.1), {}, "negative"),
        ((SOURCE, HAMMING, 0.1), {}, "3 rows"),
        ((SOURCE, [TABLE, TABLE], 0.1), {}, "one limit for each"),
        ((SOURCE, TABLE, np.nan), {}, "finite"),
        ((SOURCE, -np.inf + TABLE, 1), {}, "finite or inf"),
        ((SOURCE, [[0, 1], [1]], 1), {}, "equal length"),
        ((SOURCE, TABLE, "0.5"), {}, "real numbers"),
        ((SOURCE, TABLE, 0.5), {"method": "blahut"}, "Unknown method"),
        ((SOURCE, TABLE, 0.5), {"gap": -1}, "gap"),
        ((SOURCE, np.broadcast_to(0.0, (3, 2**26)), 1), {}, "limit is"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(ModelError, match=message):
        em.rate_distortion(*arguments, **options)
