"""The subspaces against the kernel of a brute-force Jacobian, and against their definitions."""

import json
import pickle

import numpy as np
import pytest

import hmmident as hi
from hmmident.local.subspaces import tangent
from hmmident.models.precision import Precision
from tests import planted
from tests.word_jacobian import PRIME, Oracle, kernel, near_singular_points, rank, residues, small_models

NAMES = ("G", "G1", "N", "N2", "N2P", "N3", "NP", "indistinguishable", "printed_NP", "printed_indistinguishable")
MODELS = small_models(0, 30) + small_models(1, 8, largest=4, letters=2)
COIN = hi.IndexedHMM([[["1/4", "1/4"], ["1/4", "1/4"]]] * 2)


def dimensions(spaces):
    return [getattr(spaces, name).dimension for name in NAMES]


@pytest.mark.parametrize("model", MODELS)
def test_indistinguishable_is_the_kernel_of_the_jacobian(model):
    oracle, spaces = Oracle(model), hi.subspaces(model)
    wanted, basis = oracle.invisible(), oracle.rows(spaces.indistinguishable.m_basis)
    assert len(basis) == rank(basis) == rank(basis, wanted) == len(wanted)
    assert spaces.dimension == oracle.dimension() == len(spaces.visible.basis)
    assert rank(oracle.rows(spaces.indistinguishable.basis) * oracle.entries, wanted) == len(wanted)


@pytest.mark.parametrize("model", MODELS[::2])
def test_formulas_bases_floats_and_primes_agree(model, monkeypatch):
    exact, floating = hi.subspaces(model), hi.subspaces(model.floating())
    wanted = [len(getattr(exact, name).basis) for name in NAMES]
    assert dimensions(exact) == dimensions(floating) == wanted
    assert [len(getattr(floating, name).basis) for name in NAMES] == wanted
    monkeypatch.setattr(tangent, "_LARGEST_RATIONAL", 0)
    assert dimensions(hi.subspaces(model)) == wanted


@pytest.mark.parametrize("model", MODELS[1::3])
@pytest.mark.parametrize("name", ["N2", "N2P"])
def test_similarities_by_definition(model, name):
    oracle, size = Oracle(model), model.size
    units = np.eye(size**2, dtype=np.int64).reshape(-1, size, size)
    held = [units.sum(axis=2), *([residues(model.initial) @ units] if name == "N2P" else [])]
    matrices = kernel(np.hstack(held).T).reshape(-1, 1, size, size)
    commutators = (matrices @ oracle.joint - oracle.joint @ matrices).reshape(len(matrices), -1)
    changes = oracle.stochastic @ oracle.changes.reshape(len(oracle.entries), -1) % PRIME
    common = rank(commutators) + len(changes) - rank(commutators, changes)
    assert getattr(hi.subspaces(model), name).dimension == common


@pytest.mark.parametrize("model", MODELS[:10])
def test_lattice_operations(model):
    for spaces in (hi.subspaces(model), hi.subspaces(model.floating())):
        total, common = spaces.N2 + spaces.NP, spaces.N2 & spaces.NP
        assert total.dimension + common.dimension == spaces.N2.dimension + spaces.NP.dimension
        assert (spaces.N2 / spaces.NP).dimension == len((spaces.N2 / spaces.NP).basis) == (total / spaces.NP).dimension
        assert spaces.N2P <= spaces.N2 <= spaces.G1 <= spaces.G
        assert spaces.printed_indistinguishable <= spaces.indistinguishable
        assert spaces.span(spaces.NP.basis) == spaces.NP


@pytest.mark.parametrize(("dtype", "decimals"), [(float, None), (np.float32, None), (float, 8)])
def test_rounding_leaves_a_redundant_model_redundant(dtype, decimals):
    rng = np.random.default_rng(3)
    for kind in (planted.dense, planted.sticky):
        model = planted.split(rng, kind(rng, 3, 3))
        wanted = hi.subspaces(model.exact(stationary=True)).dimension
        found = hi.subspaces(model.floating(stationary=True, dtype=dtype, decimals=decimals)).dimension
        assert found == wanted or (found is None and dtype is np.float32)


def test_floats_near_a_singular_point_never_give_a_third_dimension():
    found = []
    for gap in 10.0 ** -np.arange(1, 17):
        model = hi.HMM([[0.7, 0.3], [0.4, 0.6]], [[3 / 7 + gap, 4 / 7 - gap], [3 / 7, 4 / 7]]).floating()
        found.append(hi.subspaces(model).dimension)
    assert found[:9] == [4] * 9 and found[-1] == 1 and set(found) <= {4, None, 1}


@pytest.mark.parametrize("decimals", [3, 4])
def test_few_decimals_never_make_a_model_more_singular(decimals):
    for model in near_singular_points():
        floating = model.floating(decimals=decimals).floating(Precision(*[0.5 * 10.0**-decimals] * 2))
        assert hi.subspaces(floating).dimension in (Oracle(model.exact()).dimension(), None)


@pytest.mark.parametrize("seed", range(12))
def test_hmms_with_a_singular_transition_matrix(seed):
    rng = np.random.default_rng(seed)
    model = planted.dense(rng, 5, 2)
    model.transition[0] = model.transition[1] if seed % 2 else (model.transition[1] + model.transition[2]) / 2
    model.emission[0] = model.emission[seed % 3]
    oracle = Oracle(exact := model.exact(stationary=seed < 6))
    wanted, basis = oracle.invisible(), oracle.rows(hi.subspaces(exact).indistinguishable.m_basis)
    assert len(basis) == rank(basis) == rank(basis, wanted) == len(wanted)
    assert hi.subspaces(exact.floating()).indistinguishable.dimension == len(wanted)


@pytest.mark.parametrize(("states", "symbols"), [(70, 3), (9, 240)])
def test_large_hmms_with_a_split_state(states, symbols):
    rng = np.random.default_rng(0)
    model = planted.split(rng, planted.dense(rng, states - 1, symbols))
    for form in (model.exact(stationary=True), model.floating(stationary=True, decimals=8)):
        # Each state's shares of the two halves are free.
        assert hi.subspaces(form).indistinguishable.dimension == states
        assert hi.exponential_family(form).dimension == states * (states + symbols - 3)


def test_spans_of_floats_at_a_model_with_few_decimals():
    spaces = hi.subspaces(hi.HMM([[0.3001, 0.7], [0.8, 0.2]], [[0.2, 0.8], [0.9, 0.1]]))
    mine = spaces.span([{"transition[0,1]": np.pi}, {"emission[:,0]": np.e}])
    assert (mine.dimension, (mine + spaces.N).dimension, (spaces.N + spaces.indistinguishable).dimension) == (2, 4, 2)


def test_entries_below_the_rounding_are_not_taken_for_zeros():
    faint = hi.IndexedHMM([[[1 / 3, 0], [1 / 7, 1e-30]], [[1 / 3, 1 / 3], [0, 6 / 7]]])
    generic = Oracle(hi.IndexedHMM([[["1/3", 0], ["1/7", "1/7"]], [["1/3", "1/3"], [0, "5/7"]]])).dimension()
    assert hi.subspaces(faint).dimension in (generic, None)


def test_symbolic_spaces_specialize():
    model = hi.HMM([["1-p", "p"], ["1-p", "p"]], [["u", "1-u"], ["v", "1-v"]])
    spaces, values = hi.subspaces(model), {"p": "1/3", "u": "1/5", "v": "3/7"}
    at = hi.subspaces(model.at(values))
    assert dimensions(spaces) == dimensions(at) == [len(getattr(spaces, name).basis) for name in NAMES]
    for direction in spaces.indistinguishable.basis:
        assert direction in spaces.indistinguishable and spaces.explain(direction).verify()
        numbers = [[[x.subs({s: values[str(s)] for s in x.free_symbols}) for x in row] for row in p] for p in direction]
        assert numbers in at.indistinguishable
    assert {"emission[:,0]": "p"} not in spaces.indistinguishable + spaces.N


def test_holding_the_stationary_start_shows_more():
    model = planted.dense(np.random.default_rng(0), 3, 2).exact(stationary=True).indexed()
    assert (hi.subspaces(model).dimension, hi.subspaces(model, hold_start=True).dimension) == (9, 11)


def test_large_regular_models_need_no_basis():
    spaces = hi.subspaces(planted.dense(np.random.default_rng(0), 70, 3).floating(stationary=True).indexed())
    assert (spaces.dimension, spaces.N2P.dimension, spaces.differs_from_printed) == (9800, 69**2, False)
    with pytest.raises(hi.ModelError, match="limit"):
        _ = spaces.N2.basis


def test_result_prints_exports_and_pickles():
    spaces = hi.subspaces(COIN)
    assert "miss invisible directions" in str(spaces) and spaces.differs_from_printed
    assert json.loads(json.dumps(spaces.to_dict()))["printed_NP"]["dimension"] == 4
    assert dimensions(pickle.loads(pickle.dumps(spaces))) == dimensions(spaces)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ({"joint[2,0,0]": 1}, "no entry"),
        ({"transition[0,0]": 1}, "no entry"),
        ([[1, 2], [3, 4]], "shape"),
        ({"joint[0,0,0]": "x"}, "must be numbers"),
        ({"joint[0,0,0]": float("nan")}, "finite"),
        ({"joint[0,0,0]": 1, "joint[0,:,0]": 1}, "twice"),
    ],
)
def test_bad_functions_are_refused(function, message):
    with pytest.raises(hi.ModelError, match=message):
        hi.subspaces(COIN).N.contains(function)


def test_products_of_rare_entries_are_not_taken_for_zeros():
    rows = ["022212211212", "121011110212", "012000120211", "122211221211"]
    weights = np.array([list(map(int, row)) for row in rows]) * np.tile([1, 10**7, 10**7, 10**7], 3)
    model = hi.IndexedHMM(planted.stochastic(weights).reshape(4, 3, 4).swapaxes(0, 1), [0, "1/4", "1/4", "1/2"])
    assert hi.subspaces(model).indistinguishable.dimension == 1
    assert hi.subspaces(model.floating()).indistinguishable.dimension in (1, None)
