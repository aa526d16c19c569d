import json
import math
import pickle

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

import hmmident as hi
from hmmident.em.estimation import search
from hmmident.em.estimation.baum_welch import BaumWelch
from hmmident.em.estimation.problem import Problem
from hmmident.local.likelihood.data import read_samples
from hmmident.local.likelihood.unknowns import chart_of
from tests import planted
from tests.local.likelihood.zoo import MOVES, ZOO, data_of, free, log_likelihood, normal


@pytest.mark.parametrize("kind", ZOO)
def test_every_kind_of_model_reaches_the_maximum_near_the_truth(kind):
    model = ZOO[kind].freed()
    rows, options = data_of(model, 50)
    found = hi.fit(model.without_values(), rows, rng=0, starts=6, **options)
    assert found.converged
    assert found.log_likelihood == pytest.approx(log_likelihood(found.model, rows, **options), rel=1e-10)
    assert found.log_likelihood >= hi.fit(model, rows, rng=0, starts=1, **options).log_likelihood - 1e-6
    assert all(error is None or 0 < error < math.inf for error in found.standard_errors.values())
    assert json.loads(json.dumps(found.to_dict()))["aic"] == 2 * found.rank - 2 * found.log_likelihood
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


def test_a_step_is_one_of_baum_welch():
    model = planted.dense(np.random.default_rng(0), 3, 4).floating()
    data, chart = model.sample(1500, rng=0), chart_of(model)
    peer = CategoricalHMM(3, n_iter=1, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = map(
        np.array, (model.initial, model.transition, model.emission)
    )
    run = BaumWelch(Problem(chart, read_samples(chart.model, data, None, None, None))).run(chart.given, 1, 0.0)
    ours = chart.model_at(run.point[0])
    assert ours.emission == pytest.approx(peer.fit(data[:, None]).emissionprob_, abs=1e-10)
    # The move after the last symbol is counted too, at its prior: that is one count in 1,500.
    assert ours.transition == pytest.approx(peer.transmat_, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_default_fit_of_a_sticky_chain_is_above_the_truth(seed):
    model = planted.sticky(np.random.default_rng(seed), 3, 5).floating()
    data = model.sample(12_000, rng=seed)
    found = hi.fit(free(3, 5, ["*"] * 3), data, rng=0)
    assert found.converged and found.log_likelihood >= model.log_probability(data)


def test_closed_forms_for_a_normal_sample():
    data = 1e6 + 1e-2 * np.random.default_rng(0).standard_normal(200)
    found = hi.fit(hi.HMM([[1]], [normal("m", "s")]), data, rng=0, starts=2)
    assert found.theta == pytest.approx([data.mean(), data.std()], rel=1e-9, abs=1e-8)
    assert list(found.standard_errors.values()) == pytest.approx(data.std() / np.sqrt([200, 400]), rel=1e-4)
    assert found.bic == pytest.approx(2 * math.log(200) - 2 * found.log_likelihood)
    assert found.standard_error("2*s") == pytest.approx(2 * found.standard_errors["s"])


def test_only_the_product_of_the_last_survival_and_capture_has_a_standard_error():
    histories = [[1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1], [1, 0], [1, 1]]
    found = hi.fit(hi.builders.cormack_jolly_seber(3), histories, [50, 10, 24, 16, 60, 40], rng=0, starts=4)
    assert set(found.unidentifiable) == {"phi2", "p3"} and found.rank == 3
    assert found.standard_errors["phi2"] is None and found.interval("p3") is None
    assert found.estimate("phi2*p3") == pytest.approx(0.4, abs=1e-6)
    assert found.standard_error("phi2*p3") == pytest.approx(math.sqrt(0.4 * 0.6 / 140), rel=1e-4)
    assert found.covariance.mask.diagonal().sum() == 2 and "not identifiable" in repr(found)


def test_the_rank_is_that_of_the_data_at_hand():
    found = hi.fit(free(2, 2), [[0, 0], [0, 1], [1, 0], [1, 1]], [40, 10, 10, 30], rng=0, starts=3)
    assert found.rank == 2 and len(found.unidentifiable) == 8
    padded = [[first, second, *[None] * 8] for first in (0, 1) for second in (0, 1)]
    assert hi.fit(free(2, 2), padded, [40, 10, 10, 30], rng=0, starts=3).aic == pytest.approx(found.aic)
    found = hi.fit(hi.builders.cormack_jolly_seber(3), [[1, 0], [1, 1]], [3, 2], rng=0, starts=2)
    assert found.rank == 1 and set(found.standard_errors.values()) == {None}


def test_boundaries(tmp_path):
    found = hi.fit(hi.HMM([[1]], [["*"] * 3]), [0] * 30 + [1] * 10, rng=0, starts=2)
    assert found.boundary == ("emission[0,2]",) and found.estimates["emission[0,2]"] == 0
    assert found.standard_errors["emission[0,0]"] == pytest.approx(math.sqrt(0.75 * 0.25 / 40), rel=1e-5)
    found.model.save(tmp_path / "fitted.json")
    assert hi.load(tmp_path / "fitted.json") == found.model
    found = hi.fit(hi.HMM([[1]], [["p", "*"]], bounds={"p": [0.1, 0.5]}), [0, 0, 0, 1], rng=0, starts=2)
    assert found.estimates["p"] == pytest.approx(0.5) and found.standard_errors["p"] is None
    found = hi.fit(hi.HMM([[1]], [["expit(a)", "*"]]), [1, 1, 1], rng=0, starts=2)
    assert found.boundary == ("a", "emission[0,1]") and found.log_likelihood > -1e-6


def test_coefficients_that_are_infinite_have_no_standard_errors():
    groups = hi.Cohorts([hi.HMM([[1]], [[link, "*"]], length=1) for link in ("expit(a)", "expit(a+b)", "expit(a+c)")])
    found = hi.fit(groups, [[1], [0], [1], [0], [1]], [50, 30, 10, 5, 5], [0, 1, 1, 2, 2], rng=0, starts=2)
    assert {"a", "b", "c"} <= set(found.boundary) and found.standard_error("b") is None
    assert found.standard_error("a+b") == pytest.approx(math.sqrt(1 / 30 + 1 / 10), rel=1e-3)
    assert found.standard_error("b-c") == pytest.approx(math.sqrt(1 / 30 + 1 / 10 + 2 / 5), rel=1e-3)
    family = hi.exponential_family(hi.HMM([[1]], [[0.5, 0.3, 0.2]]))
    found = hi.fit(family, [0] * 30 + [1] * 10, rng=0, starts=2)
    assert set(found.standard_errors.values()) == {None}
    assert found.standard_error("emission[0,0]") == pytest.approx(math.sqrt(0.75 * 0.25 / 40), rel=1e-3)


def test_a_family_far_from_the_data():
    base = hi.HMM(MOVES, [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
    family = hi.exponential_family(base, [{"emission[:,0]": 1}, {"transition[0,1]": 1}])
    data = hi.HMM(MOVES, [[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]]).sample(500, rng=0)
    found = hi.fit(family, data, rng=0, starts=6)
    steps = 1e-2 * np.vstack([np.eye(2), -np.eye(2)])
    assert max(family.model(found.theta + step).log_probability(data) for step in steps) < found.log_likelihood + 1e-9


def test_a_regime_that_all_fresh_starts_miss(monkeypatch):
    def with_rates(*rates):
        return hi.HMM(0.97 * np.eye(3) + 0.01, [{"family": "poisson", "rate": rate} for rate in rates])

    truth, wrong = with_rates(1, 2, 20), with_rates(1.5, 19, 21)
    data = truth.sample(30_000, rng=0)
    monkeypatch.setattr(search.Starts, "fresh", search.Starts.given)
    assert hi.fit(wrong, data, rng=0, starts=1).log_likelihood < truth.log_probability(data) - 100
    assert hi.fit(wrong, data, rng=0).log_likelihood > truth.log_probability(data)


def test_a_curved_boundary():
    """With no third symbol, a^2 + b^2 = 1 binds, and a^2 is a binomial share."""
    model = hi.HMM([[1]], [["a^2", "b^2", "*"]], bounds={"a": [0, 1], "b": [0, 1]})
    found = hi.fit(model, [0] * 30 + [1] * 10, rng=0, starts=2)
    assert found.standard_error("a^2") == pytest.approx(math.sqrt(0.75 * 0.25 / 40), rel=1e-3)


def test_values_are_the_first_start_and_keep_their_labels():
    truth = hi.HMM(MOVES, [normal(0, 1), normal(4, 1)], [0.5, 0.5])
    model, data = hi.HMM([["*"] * 2] * 2, [normal("a", "s"), normal("b", "s")]), truth.sample(300, rng=0)
    for high in "ab":
        assert hi.fit(model.with_values({high: 5}), data, rng=0, starts=4).estimates[high] > 3
    found = hi.fit(truth, data, known_initial=True, rng=0, starts=1)
    assert found.model.initial.tolist() == [0.5, 0.5] and not found.model.parameters and found.rank == 6


def test_spreads_do_not_collapse_onto_ties():
    rng = np.random.default_rng(0)
    data = np.concatenate([rng.normal(0, 1, 60), rng.normal(5, 1, 60), [2.5, 2.5]]).round(1)
    model = hi.HMM([["*"] * 2] * 2, [normal("a", "s"), normal("b", "t")])
    found = hi.fit(model.with_values({"a": 2.5, "s": 0.01}), data, rng=0, starts=6)
    assert found.converged and min(found.estimates["s"], found.estimates["t"]) > 0.7
    found = hi.fit(model, np.ones(20), rng=0, starts=2)
    assert not found.converged and "collapsed" in repr(found)


def test_covariances_that_have_no_definite_maximum():
    def channels(count):
        covariance = [[f"c{min(i, j)}{max(i, j)}" for j in range(count)] for i in range(count)]
        return hi.HMM([[1]], [{"family": "multivariate_normal", "mean": ["*"] * count, "covariance": covariance}])

    x, noise = np.random.default_rng(0).standard_normal((2, 90, 1))
    assert not hi.fit(channels(2), x * [1, 2], rng=0, starts=6).converged
    # Seen only in pairs, each channel is against each other one, which no three channels can be.
    pairs = np.array([np.roll(row, k) for k, row in enumerate(x * [1, -1, np.nan] + noise * [0.2, 0, 0])])
    assert not hi.fit(channels(3), pairs, rng=0, starts=2).converged


def test_a_start_on_its_way_to_collapse_is_no_maximum():
    rng = np.random.default_rng(0)
    data = rng.permutation(np.concatenate([np.full(30, 4), rng.normal(4.3, 0.4, 100), rng.normal(2, 0.2, 80)]).round(2))
    found = hi.fit(hi.HMM([["*"] * 3] * 3, [normal("*", "*")] * 3), data, rng=0, starts=20)
    assert found.converged and not found.unidentifiable
    assert min(law.floats("sd") for law in found.model.emission) > 0.02


def test_a_family_has_the_maximum_of_the_free_model():
    base = hi.HMM(MOVES, [[0.9, 0.1], [0.2, 0.8]])
    family, data = hi.exponential_family(base), base.sample(2000, rng=0)
    found, plain = (hi.fit(model, data, rng=0, starts=1) for model in (family, base))
    assert found.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-6)
    assert family.model(found.theta).transition == pytest.approx(found.model.transition)
    assert found.standard_error("transition[0,1]") == pytest.approx(plain.standard_errors["transition[0,1]"], rel=1e-3)


def test_intervals_cover_and_predicted_errors_match_the_spread_of_fits():
    values, size, runs = {"p": 0.1, "r": 0.2, "e": 0.1}, 3000, 120
    model = hi.HMM([["1-p", "p"], ["r", "1-r"]], [["1-e", "e"], ["e", "1-e"]], values=values)
    fits = [hi.fit(model, row, rng=0, starts=1) for row in model.sample(size, sequences=runs, rng=0)]
    predicted = hi.information(model, size, rng=0).standard_errors
    for key, value in values.items():
        covered = np.mean([low < value < high for low, high in (found.interval(key) for found in fits)])
        assert abs(covered - 0.95) < 3 * math.sqrt(0.95 * 0.05 / runs)
        spread = np.std([found.estimates[key] for found in fits])
        assert spread == pytest.approx(predicted[key], rel=3 / math.sqrt(2 * runs))
        assert np.mean([found.standard_errors[key] for found in fits]) == pytest.approx(predicted[key], rel=0.03)


def test_ctrl_c_returns_the_best_so_far(monkeypatch):
    watch, values = search.Search._watch, []

    def interrupting(self, candidate):
        watch(self, candidate)
        values.append(candidate.value)
        if len(values) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(search.Search, "_watch", interrupting)
    data = ZOO["symbols"].sample(300, rng=0)
    found = hi.fit(free(2, 3), data, rng=0)
    assert found.interrupted and not found.converged and "interrupted" in repr(found)
    assert found.log_likelihood == max(values) == pytest.approx(found.model.log_probability(data))


def test_states_that_coincide_at_the_estimate_have_no_standard_errors():
    # In continuous time two states cannot alternate, so the best fit has independent symbols.
    model = hi.HMM(rates=[["-a", "a"], ["b", "-b"]], emission=[["*", "*"]] * 2)
    found = hi.fit(model, [0, 1, 1, 0, 1] * 40, rng=0, starts=3)
    assert set(found.standard_errors.values()) == {None}


def test_long_data_that_say_little_get_the_patience_of_small_data(monkeypatch):
    tolerances, ascend = [], search.run_ascent

    def recording(steps, iterations, tolerance, *rest, **options):
        tolerances.append(tolerance)
        return ascend(steps, iterations, tolerance, *rest, **options)

    monkeypatch.setattr(search, "run_ascent", recording)
    monkeypatch.setattr(search, "_EFFORT", 2e8)
    hi.fit(free(2, 3), np.random.default_rng(0).integers(3, size=2500), rng=0)
    assert tolerances.count(1e-6) > 12


def test_the_iteration_limit_is_no_convergence():
    assert not hi.fit(free(2, 3), ZOO["symbols"].sample(300, rng=0), rng=0, starts=1, max_iterations=1).converged


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (hi.HMM([[1]], [["p", 0, "*"]]), {"starts": 2}, "probability zero"),
        (hi.HMM([["*"] * 2] * 2, [{"family": "bernoulli", "p": 1}] * 2), {"starts": 2}, "probability zero"),
        (hi.HMM([[1]], [["p", "*"]], bounds={"p": [2, 3]}), {}, "Check the bounds"),
        (free(2, 2), {"starts": 0}, "starts must be"),
        (free(2, 2), {"executor": 4}, "executor must be"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(hi.ModelError, match=message):
        hi.fit(model, [0, 1], rng=0, **options)
