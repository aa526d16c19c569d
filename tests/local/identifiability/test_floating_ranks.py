"""Floating-point ranks of planted models, against the exact ranks of the numbers that were rounded."""

from fractions import Fraction

import numpy as np
import pytest

import hmmident as hi
from hmmident.models.precision import Precision
from tests import planted
from tests.word_jacobian import near_singular_points

FORMATS = [{}, {"dtype": np.float32}, {"decimals": 8}, {"decimals": 6}]


def rare(rng, states, symbols):
    model, weights = planted.dense(rng, states, symbols), np.array([Fraction(1, 10**9)] + [1] * (states - 1))
    return model._replace(transition=planted.stochastic(model.transition * weights))


@pytest.mark.parametrize("kind", planted.KINDS)
@pytest.mark.parametrize("states", [3, 8])
def test_a_split_state_is_found_in_every_format(kind, states):
    rng = np.random.default_rng(states)
    whole = planted.KINDS[kind](rng, states, 3)
    for model in (whole, planted.split(rng, whole)):
        exact = hi.identifiability(model.exact(), rng=rng)
        for saved in FORMATS:
            result = hi.identifiability(model.floating(**saved), rng=rng)
            assert (result.rank, result.generic_rank) == (exact.rank, exact.generic_rank)
            assert result.unidentifiable == exact.unidentifiable and result.gap > 5


@pytest.mark.parametrize("seed", range(6))
def test_bounds_hold_the_true_rank_for_short_sequences_and_joint_matrices(seed):
    rng = np.random.default_rng(seed)
    model = planted.split(rng, [planted.dense, planted.sticky, rare][seed % 3](rng, 3, 2))
    for exact in (model.exact(seed > 2, length=4), model.exact(seed > 2).indexed()):
        rank, result = hi.identifiability(exact, rng=rng).rank, hi.identifiability(exact.floating(), rng=rng)
        assert result.rank_bounds[0] <= rank <= result.rank_bounds[1]
        assert seed % 3 == 2 or (result.rank == rank and result.verify())


def test_floating_directions_leave_words_unchanged_to_first_order():
    rng = np.random.default_rng(0)
    model = planted.split(rng, planted.sticky(rng, 3, 2)).floating()
    result, step = hi.identifiability(model, rng=rng), 1e-6
    before = np.array(list(planted.word_probabilities(model, 5).values()))
    assert result.directions.shape == (result.deficiency, len(result.parameters))
    assert np.linalg.matrix_rank(result.directions) == result.deficiency
    for direction in result.directions:
        moved = np.array([result.point[key] for key in result.parameters]) + step * direction / abs(direction).max()
        after = planted.word_probabilities(model.freed().at(dict(zip(result.parameters, moved, strict=True))), 5)
        assert abs(np.array(list(after.values())) - before).max() < 100 * step**2


@pytest.mark.parametrize("length", [None, 3])
@pytest.mark.parametrize("named", [False, True])
def test_states_that_differ_a_little_are_identifiable(length, named):
    values = {"p": 0.1234567891234567, "r": 0.2718281828459045, "k": 0.4142135623730951, "h": 0.4145135623730951}
    emission = [["k*k/k", "*"], ["h", "*"]]
    model = hi.HMM([["*", "p"], ["r", "*"]], emission, length=length, values=values)
    assert hi.identifiability(model if named else model.at(), rng=0).identifiable


@pytest.mark.parametrize("tiny", [1e-20, 1e-301])
def test_tiny_entries_are_not_zeros(tiny):
    transition = [[0.7, 0.3, tiny], [0.2, 0.7, 0.1], [0.25, 0.25, 0.5]]
    distinct = hi.HMM(transition, [[0.1, 0.9], [0.6, 0.4], [0.8, 0.2]], [tiny, 0.5, 0.5], exact=False)
    assert hi.identifiability(distinct).rank == 11
    # The last state is entered only with the tiny probability, and shows only in the second observation.
    late = hi.HMM([[1, tiny], [0, 1]], [[0.3, 0.7], [0.8, 0.2]], [1, 0], exact=False, length=3)
    assert hi.identifiability(late, rng=0).rank == 3


def test_a_very_slow_aggregated_chain_never_gets_a_wrong_rank():
    rng = np.random.default_rng(0)
    for power in (3, 8, 14):
        model = planted.sticky(rng, 4, 2, 1 - Fraction(1, 10**power))
        model = model._replace(emission=planted.stochastic([[1, 0], [1, 0], [0, 1], [0, 1]]))
        least, most = hi.identifiability(model.floating(stationary=True), rng=rng).rank_bounds
        assert least <= 8 <= most < 12 and (least == most or power > 8)


def test_rounded_fixed_numbers_count_beside_unknowns():
    rows = np.array([[0.1, 0.2, 0.7], [1 / 3, 1 / 3, 1 / 3]])
    result = hi.identifiability(hi.HMM(np.eye(3), [*rows, rows.mean(axis=0)], ["*"] * 3, length=1), rng=0)
    assert (result.arithmetic, result.rank, result.generic_rank) == ("floating", 1, 1)


def test_fitted_capture_recapture():
    model, rng = hi.builders.cormack_jolly_seber(12), np.random.default_rng(0)
    values = dict(zip(model.parameters, rng.uniform(0.3, 0.9, 22), strict=True))
    result = hi.identifiability(model.with_values(values), rng=rng)
    assert (result.rank, set(result.unidentifiable)) == (21, {"phi11", "p12"})
    assert result.is_estimable("phi11*p12") and result.is_estimable("phi11") is False and result.verify()


def test_a_fitted_ion_channel_with_rates_of_many_sizes():
    rates = np.array(
        [[0, 1.2345678912e4, 3.456789123], [2.7182818285e2, 0, 9.87654321e3], [0.577215665, 14.1421356, 0]]
    )
    result = hi.identifiability(hi.HMM(rates=rates - np.diag(rates.sum(axis=1)), emission=[[1, 0], [1, 0], [0, 1]]))
    assert (result.rank, result.deficiency, result.singular) == (4, 2, False)


def test_rates_whose_half_step_is_singular():
    model = hi.HMM(rates=[[-1, 0.25, 0.75], [1, -1, 0], [1, 0, -1]], emission=[[0.2, 0.8], [0.7, 0.3], [0.7, 0.3]])
    assert hi.identifiability(model.floating()).rank == hi.identifiability(model).rank == 4


def test_large_redundant_models_get_a_count_or_at_least_a_verdict():
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(80), 80), rng.dirichlet(np.ones(3), 80)
    assert hi.identifiability(hi.HMM(transition, emission[[0] * 80])).rank == 2
    repeated = hi.identifiability(hi.HMM(transition[[0, *range(79)]], emission))
    assert repeated.identifiable is False and repeated.rank is None and "at most" in str(repeated)


def test_two_decimals_near_a_singular_matrix_are_not_called_redundant_without_a_gap():
    transition = [[0.52, 0.28, 0.2], [0.11, 0.6, 0.29], [0.31, 0.45, 0.24]]
    result = hi.identifiability(hi.HMM(transition, [[0.2, 0.8], [0.55, 0.45], [0.9, 0.1]]).as_rounded())
    assert result.identifiable is not False or result.gap > 30


@pytest.mark.parametrize("decimals", [3, 4])
def test_few_decimals_never_give_too_low_a_rank(decimals):
    for model in near_singular_points():
        floating = model.floating(decimals=decimals).floating(Precision(*[0.5 * 10.0**-decimals] * 2))
        least, most = hi.identifiability(floating, rng=0).rank_bounds
        assert least <= hi.identifiability(model.exact(), rng=0).rank <= most


def test_a_singular_model_within_four_decimals_is_named_but_not_believed():
    transition = [[0.3001, 0.7], [0.3001, 0.6998]]
    result = hi.identifiability(hi.HMM(transition, [[0.2, 0.8], [0.9, 0.1]]))
    assert (result.identifiable, result.rank_bounds) == (None, (2, 4))
    assert result.nearly_redundant and "may be chance" in str(result)


def test_a_large_model_with_too_few_digits_is_undecided():
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet([8] * 80, 80), rng.dirichlet([3] * 3, 80)
    transition[0] = (transition[1] + transition[2]) / 2
    assert hi.identifiability(hi.HMM(transition.round(4), emission.round(4))).identifiable is None


@pytest.mark.parametrize("saved", [{"decimals": 8}, {"dtype": np.float32}])
def test_a_rare_state_does_not_lower_the_rank(saved):
    for seed in range(6):
        model = planted.dense(np.random.default_rng(seed), 4, 2)
        model = model._replace(transition=planted.stochastic(model.transition * [Fraction(1, 10**6), 1, 1, 1]))
        floating = model.floating(stationary=True, **saved).indexed()
        assert hi.identifiability(floating, rng=0).rank_bounds[1] == 16
        assert hi.subspaces(floating).dimension in (16, None)


def test_a_large_fitted_model_is_regular():
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(200), 200), rng.dirichlet(np.ones(4), 200)
    result = hi.identifiability(hi.HMM(transition, emission))
    assert result.rank == 200 * 202 and result.unique


def test_what_is_seen_through_a_rare_state_is_not_taken_for_noise():
    transition, emission = (
        [["42833/42900", "67/42900"]] * 2,
        [["4/37", "15/74", "27/74", "12/37"], ["37/261", "40/261", "88/261", "32/87"]],
    )
    rounded = (np.vectorize(lambda entry: round(float(Fraction(entry)), 5))(part) for part in (transition, emission))
    least, most = hi.identifiability(hi.HMM(*rounded)).rank_bounds
    assert least <= hi.identifiability(hi.HMM(transition, emission)).rank == 4 <= most


def test_a_rare_state_moves_the_emissions_of_a_common_one():
    transition = [[0.00021372, 0.99978628, 0], [0.00021372, 0.99978628, 0], [0.00015118, 0, 0.99984882]]
    emission = [[0.51908397, 0.48091603, 0], [0.51908397, 0.48091603, 0], [0, 0.47368421, 0.52631579]]
    result = hi.identifiability(hi.HMM(transition, emission, "stationary", length=5))
    assert result.rank == 1 and "emission[1,0]" in result.unidentifiable
    assert result.is_estimable("emission[1,0]") is False


@pytest.mark.filterwarnings("error")
def test_a_point_mass_beside_a_poisson_law():
    laws = [{"family": "categorical", "probabilities": [1]}, {"family": "poisson", "rate": 2 / 7}]
    assert hi.identifiability(hi.HMM([[0.9, 0.1], [0.3, 0.7]], laws, exact=False)).rank == 3
