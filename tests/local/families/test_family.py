"""Families: their generators against the Jacobian of words, and their derivatives against finite differences."""

import json
import pickle

import numpy as np
import pytest

import hmmident as hi
from hmmident.algebra.chains import is_irreducible
from hmmident.local.families import NoFamilyError, choice, family_from_dict
from hmmident.local.subspaces import tangent
from hmmident.models.precision import Precision
from tests import planted
from tests.word_jacobian import Oracle, assert_is_basis, flat, small_models

MODELS = [m for m in small_models(3, 36) + small_models(4, 8, largest=4, letters=2) if is_irreducible(m.pattern)]
# From a fixed start, a change that no word reaches can still be seen through the normalization that follows it.
UNREACHED = planted.stochastic([[1, 1, 2, 1, 3, 2], [2, 1, 4, 1, 5, 2], [2, 3, 4, 3, 1, 6]])
MODELS.append(hi.IndexedHMM(UNREACHED.reshape(3, 2, 3).swapaxes(0, 1), ["1/3", 0, "2/3"]))
CHANNEL = hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[1, 0], [0.5, 0.5]], states=["good", "bad"], symbols=["ok", "error"])


def differences(function, theta):
    return np.array([function(theta + step) - function(theta - step) for step in 1e-6 * np.eye(len(theta))]) / 2e-6


@pytest.mark.parametrize("model", MODELS)
def test_generators_are_a_basis_modulo_the_invisible(model, monkeypatch):
    oracle, family = Oracle(model), hi.exponential_family(model)
    assert_is_basis(oracle, family.generators)
    assert_is_basis(oracle, hi.exponential_family(model.floating()).generators)
    assert sorted(family.generators.symbols) == list(range(family.observable_dimension))
    monkeypatch.setattr(tangent, "_LARGEST_RATIONAL", 0)
    monkeypatch.setattr(choice, "_CLOSED_FORM_FROM", 0)
    assert_is_basis(oracle, hi.exponential_family(model).generators)


@pytest.mark.parametrize("model", MODELS[:8])
def test_members_and_derivatives(model):
    family, rng = hi.exponential_family(model), np.random.default_rng(0)
    theta, other = rng.normal(size=(2, family.dimension)) / 2
    member = family.model(theta)
    assert family.model(0 * theta) == model and type(member) is type(model)
    assert ((member.joint > 0) == (model.joint > 0)).all() and np.allclose(member.joint.sum(axis=(0, 2)), 1)
    assert member.stationary or np.allclose(member.initial, model.initial.astype(float))
    assert np.allclose(family.theta(member), theta) and np.allclose(family.natural(family.expectation(theta)), theta)
    assert np.allclose(differences(family.potential, theta), family.expectation(theta), atol=1e-7)
    slopes = differences(lambda point: flat(tuple(family.entries(point).values())), theta)
    assert np.allclose(
        np.vstack([p.reshape(-1, len(theta)) for p in family.jacobian(theta).values()]), slopes.T, atol=1e-7
    )
    gradient = {name: rng.normal(size=(2, *part.shape)) for name, part in family.entries(theta).items()}
    wanted = np.hstack([part.reshape(2, -1) for part in gradient.values()]) @ slopes.T
    assert np.allclose(family.pull_back(theta, gradient), wanted, atol=1e-7)
    kept, law = member.joint > 0, hi.IndexedHMM(member.joint).initial
    rate = (law[:, None] * member.joint)[kept] @ np.log(member.joint[kept] / family.model(other).joint[kept])
    assert family.divergence(theta, other) == pytest.approx(rate)


@pytest.mark.parametrize("model", [CHANNEL, CHANNEL.floating(), *MODELS[:3]])
def test_a_saved_family_loads_again(model, tmp_path):
    family = hi.exponential_family(model)
    family.save(tmp_path / "family.json")
    theta = np.linspace(-1, 1, family.dimension)
    for again in (
        family_from_dict(json.loads((tmp_path / "family.json").read_text())),
        pickle.loads(pickle.dumps(family)),
    ):
        assert again.to_dict() == family.to_dict() and not again.redundant
        assert again.model(theta) == family.model(theta)


def test_own_generators_are_pruned():
    given = [
        {"emission[:,1]": 1},
        {"emission[:,0]": 2},
        {"transition[:,:]": 1},
        ([[0, 1 / 3], [0, 0]], np.zeros((2, 2))),
    ]
    assert hi.exponential_family(CHANNEL, given, prune=False).redundant == (1, 2)
    family = hi.exponential_family(CHANNEL, given)
    assert (family.dimension, family.dropped) == (2, (1, 2)) and "leaves out 1 visible direction" in str(family)
    with pytest.raises(hi.ModelError, match="no member"):
        family.theta(hi.HMM([[0.5, 0.5], [0.1, 0.9]], [[1, 0], [0.2, 0.8]]))


def test_a_singular_base_is_flagged():
    family = hi.exponential_family(hi.HMM([[0.5, 0.5]] * 2, [[0.5, 0.5]] * 2))
    assert (family.dimension, family.generic_dimension, family.singular) == (1, 4, True)
    assert "nearby models need 4 parameters" in str(family)
    assert not hi.exponential_family(CHANNEL).singular and "[symbol ok]" in str(hi.exponential_family(CHANNEL))


@pytest.mark.parametrize("model", MODELS[:10])
def test_stars_give_a_regular_base_with_the_same_zeros(model):
    family = hi.exponential_family(model.freed(known_initial=True).without_values())
    assert family.base.exact and ((family.base.joint > 0) == (model.joint > 0)).all() and not family.singular
    assert family.dimension == Oracle(family.base).dimension() == hi.exponential_family(model).generic_dimension


def test_names_without_ties_are_as_good_as_stars():
    named = hi.HMM([["1-p", "p"], ["r", "1-r"]], [[1, 0], ["expit(h)", "*"]])
    assert hi.exponential_family(named).dimension == 3
    assert hi.exponential_family(named.with_values({"p": 0.1, "r": 0.3, "h": 0})).base.transition[
        0, 1
    ] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (hi.HMM([["1-p", "p"], ["p", "1-p"]], [[1, 0], ["*", "*"]]), "curved"),
        (hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[1, 0], ["*", "*"]]), "curved"),
        (hi.HMM([["1-p", "p"], ["*", "*"]], [[1, 0], [0, 1]], ["p", "1-p"]), "curved"),
        (hi.HMM([[0.9, 0.1], [0, 1]], [[1, 0], [0.5, 0.5]], [1, 0]), "not irreducible"),
        (hi.HMM([[1]], [{"family": "poisson", "rate": 2}]), "emission laws"),
        (hi.HMM(CHANNEL.transition, CHANNEL.emission, length=2), "length 2"),
    ],
)
def test_models_without_a_family(model, message):
    with pytest.raises(NoFamilyError, match=message):
        hi.exponential_family(model)


def test_floats_on_either_side_of_their_rounding():
    gaps = 10.0 ** -np.arange(10, 16, 0.5)
    models = (hi.HMM([[0.7, 0.3], [0.4, 0.6]], [[3 / 7 + gap, 4 / 7 - gap], [3 / 7, 4 / 7]]).floating() for gap in gaps)
    found = [hi.exponential_family(model).dimension for model in models]
    assert set(found) == {4, 1} and found == sorted(found, reverse=True)


def test_unclear_floats_are_refused():
    outcomes = []
    for gap in (1e-1, 1e-5):
        try:
            model = hi.HMM([[0.7, 0.3], [0.7 - gap, 0.3 + gap]], [[0.2, 0.8], [0.9, 0.1]]).floating(
                Precision(5e-5, 5e-5)
            )
            outcomes.append(hi.exponential_family(model).dimension)
        except hi.UndecidedError:
            outcomes.append(None)
    assert outcomes == [4, None]


def test_degenerate_sizes():
    for model, dimension in [
        (hi.HMM([[1]], [[0.5, 0.5]]), 1),
        (hi.HMM(CHANNEL.transition, [[1], [1]]), 0),
        (hi.HMM([[1]], [[1]]), 0),
    ]:
        for form in (model, model.indexed(), model.floating(), model.indexed().floating()):
            family = hi.exponential_family(form)
            assert family.dimension == hi.subspaces(form).dimension == dimension and not family.singular
            assert family.model(np.ones(dimension)).size == model.size and str(family) and str(hi.subspaces(form))


def test_nearly_reducible_chains_keep_independent_generators():
    transition = np.array([[2 / 3, 1 / 3, 1e-30], [0.25, 0.75, 0], [1e-30, 0, 1]])
    family = hi.exponential_family(hi.HMM(transition, [[1 / 7, 6 / 7], [0.5, 0.5], [0.9, 0.1]], [0.25, 0.25, 0.5]))
    twin = hi.HMM(
        planted.stochastic([[2, 1, 1], [1, 3, 0], [1, 0, 1]]),
        [["1/7", "6/7"], [0.5, 0.5], [0.9, 0.1]],
        [0.25, 0.25, 0.5],
    )
    assert_is_basis(Oracle(twin), family.generators)


def test_a_large_family_finds_theta():
    rng = np.random.default_rng(0)
    family = hi.exponential_family(hi.IndexedHMM(rng.dirichlet(np.ones(36), 12).reshape(12, 3, 12).swapaxes(0, 1)))
    theta = rng.normal(size=family.dimension) * 1e-4
    assert (family.dimension, family.observable_dimension) == (288, 2)
    assert np.allclose(family.theta(family.model(theta)), theta, atol=1e-10)
    assert not family_from_dict(family.to_dict()).redundant
