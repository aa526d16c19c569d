"""``compare`` on planted pairs, against enumerated words."""

import json
import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import hmmident as hi
from tests.planted import KINDS, Planted, dense, mixed, permuted, split, split_past, stochastic, word_probabilities

every_kind = pytest.mark.parametrize("kind", KINDS)
PRECISIONS = [{}, {"dtype": np.float32}, {"decimals": 8}, {"decimals": 5}]


def nudged(model, by):
    emission = model.emission.copy()
    emission[-1] += (stochastic(np.eye(emission.shape[1], dtype=int)[0]) - emission[-1]) * by
    return model._replace(emission=emission)


def assert_map(found, tolerance=0):
    (a, b), t = found.realizations, found.similarity
    assert t.shape == (a.order, a.order) == (b.order, b.order)
    for miss in (a.initial @ t - b.initial, a.joint @ t - t @ b.joint, a.final - t @ b.final):
        assert np.abs(miss).max() <= tolerance


@every_kind
@pytest.mark.parametrize("seed", range(3))
def test_exact_equivalents_come_with_a_map(kind, seed):
    rng = np.random.default_rng(seed)
    base, stationary = KINDS[kind](rng, 3 + seed, 2 + seed % 2), seed == 1
    joint, initial = mixed(rng, base)
    others = [permuted(rng, each).exact(stationary) for each in (split(rng, base), split_past(rng, base))]
    others += [hi.IndexedHMM(joint, "stationary" if stationary else initial)]
    for first, second in zip([base.exact(stationary), *others], others + others[:1], strict=True):
        found = hi.compare(first, second)
        assert found and found.verify() and found.failure_probability == 0
        assert word_probabilities(first, 3) == word_probabilities(second, 3)
        assert_map(found)


@pytest.mark.parametrize("seed", range(40))
def test_exact_verdict_and_shortest_word_agree_with_enumeration(seed):
    rng = np.random.default_rng(seed)

    def coarse():
        rows = (rng.integers(0, 2, shape) for shape in ((3, 3), (3, 2), (1, 3)))
        transition, emission, initial = (stochastic(r + (r.sum(axis=1, keepdims=True) == 0)) for r in rows)
        return Planted(transition, emission, initial[0])

    base = coarse()
    first, second = base.exact(), base._replace(transition=coarse().transition).exact()
    one, other = word_probabilities(first, 5), word_probabilities(second, 5)
    differing = [word for word in one if one[word] != other[word]]
    found = hi.compare(first, second)
    assert found.equivalent == (not differing) and found.verify()
    if differing:
        assert len(found.word) == len(differing[0]) and found.probabilities == (one[found.word], other[found.word])
    assert hi.compare(first.floating(), second.floating()).equivalent == (not differing)


@every_kind
@pytest.mark.parametrize("precision", PRECISIONS, ids=str)
def test_floating_verdicts(kind, precision):
    rng = np.random.default_rng(5)
    base = KINDS[kind](rng, 9, 2)
    for stationary in (False, True):
        first = base.floating(stationary)
        for variant in (split, split_past):
            found = hi.compare(first, permuted(rng, variant(rng, base)).floating(stationary, **precision))
            assert found.equivalent is True and found.verify() and found.difference < 1e-3
        if not precision:
            assert_map(found, 1e-8)
        second = split(rng, nudged(base, Fraction(1, 20))).floating(stationary, **precision)
        found = hi.compare(first, second)
        assert found.equivalent is False and found.verify()
        assert first.probability(found.word, found.delay) != second.probability(found.word, found.delay)


@pytest.mark.parametrize(("states", "leave"), [(40, 0.1), (12, 1e-6), (3, 1e-18)])
def test_a_slow_chain_that_differs_only_in_its_last_state(states, leave):
    transition = (1 - leave) * np.eye(states) + leave * np.eye(states, k=1)
    transition[-1, -1], emission = 1, np.full((states, 2), 0.5)
    first = hi.HMM(transition, emission, np.eye(states)[0], exact=False)
    emission[-1] = 0.51, 0.49
    found = hi.compare(first, hi.HMM(transition, emission, np.eye(states)[0], exact=False))
    assert found.equivalent is False and found.delay > 0 and found.verify()


def test_an_entry_that_was_rounded_to_zero_is_no_difference():
    transition = np.array([[1 - 1e-9, 1e-9], [0.312345678, 0.687654322]])
    emission = np.array([[1 - 1e-10, 1e-10], [0.123456789, 0.876543211]])
    rounded = hi.HMM(transition.round(6), emission.round(6), [1, 0])
    assert hi.compare(hi.HMM(transition, emission, [1, 0]), rounded).equivalent is not False


def test_tolerance():
    base = dense(np.random.default_rng(0), 4, 3)
    pair = base.exact(), nudged(base, Fraction(1, 10**5)).exact()
    assert [hi.compare(*pair, tolerance=t).equivalent for t in (None, 1e-9, 1e-4)] == [False, False, True]
    with pytest.raises(hi.ModelError, match="tolerance"):
        hi.compare(*pair, tolerance=-1)


@pytest.mark.parametrize("floating", [False, True])
def test_relabelling(floating):
    rng = np.random.default_rng(1)
    ring = np.roll(np.eye(6, dtype=int), 1, axis=1)
    symmetric = Planted(stochastic(ring + 2 * ring.T), stochastic(np.ones((6, 2), int)), stochastic(np.ones(6, int)))
    build = Planted.floating if floating else Planted.exact
    for base in (dense(rng, 5, 2), split(rng, dense(rng, 3, 2)), symmetric):
        other = permuted(rng, base)
        order = list(hi.compare(build(base), build(other)).relabelling)
        assert (other.transition[np.ix_(order, order)] == base.transition).all()
    base = dense(rng, 3, 2)
    assert hi.compare(build(split(rng, base, 0)), build(split(rng, base, 0))).relabelling is None


def test_alphabets():
    coin = hi.HMM([[1]], [[0.3, 0.7]], symbols=["H", "T"])
    assert hi.compare(coin, hi.HMM([[1]], [[0.7, 0, 0.3]], symbols=["T", "edge", "H"]))
    assert hi.compare(coin, hi.HMM([[1]], [[0.3, 0.7, 0]]))
    for other in (hi.HMM([[1]], [[0.1, 0.3, 0.6]], symbols=["edge", "H", "T"]), hi.HMM([[1]], [[0.3, 0.6, 0.1]])):
        for pair in ((coin, other), (other, coin)):
            found = hi.compare(*pair)
            assert not found and found.probabilities == tuple(model.probability(found.word) for model in pair)
    with pytest.raises(hi.ModelError, match="no symbol in common"):
        hi.compare(coin, hi.HMM([[1]], [[0.3, 0.7]], symbols=["yes", "no"]))


def test_verify_rejects_false_evidence():
    rng = np.random.default_rng(2)
    base = dense(rng, 3, 2)
    for build in (Planted.exact, Planted.floating):
        yes, no = hi.compare(build(base), build(split(rng, base))), hi.compare(build(base), build(dense(rng, 4, 2)))
        assert not replace(no, probabilities=(0, 1)).verify()
        no._evidence[0].finding = yes._evidence[0].finding
        assert not no._evidence[0].verify()


def test_results_print_pickle_and_export():
    rng = np.random.default_rng(3)
    base = dense(rng, 3, 2)
    for other in (permuted(rng, base), dense(rng, 2, 2)):
        for found in (hi.compare(base.exact(), other.exact()), hi.compare(base.floating(), other.exact())):
            assert json.loads(json.dumps(found.to_dict()))["equivalent"] == found.equivalent
            assert str(pickle.loads(pickle.dumps(found))) == str(found)
    with pytest.raises(hi.UndecidedError):
        bool(replace(found, equivalent=None))


def test_too_large_a_job_is_refused():
    large = hi.TimeVaryingHMM([{"emission": [[1]] * 40}] * 80, np.eye(40, dtype=int)[0])
    with pytest.raises(hi.ModelError, match="limit"):
        hi.compare(large, large)


def test_the_conditions_of_the_theorem():
    coin = hi.HMM([[1]], [[0.5, 0.5]])
    disguised = hi.HMM([[0.5, 0.5], [0.5, 0.5]], [[1, 0], [0, 1]])
    for pair in ((coin, disguised), (coin.floating(), disguised.floating())):
        found = hi.conditions(*pair)
        assert all(found.corrected.values())
        assert [name for name, truth in found.printed.items() if not truth] == ["A1'", "A3", "D1'", "D3"]
    for seed in range(5):
        rng = np.random.default_rng(seed)
        assert not any(hi.conditions(dense(rng, 2, 2).exact(), dense(rng, 2 + seed % 2, 2).exact()).corrected.values())
