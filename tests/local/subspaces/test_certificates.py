"""Certificates, Lemma 8's representative, and the conditions of Theorems 4.1 and 4.2."""

import dataclasses

import numpy as np
import pytest

import hmmident as hi
from hmmident.algebra.chains import is_irreducible
from tests.word_jacobian import PRIME, Oracle, flat, small_models

MODELS = small_models(2, 16)


@pytest.mark.parametrize("model", MODELS)
def test_invisible_directions_split(model):
    exact = hi.subspaces(model)
    for direction in exact.indistinguishable.m_basis[:2]:
        for spaces in (exact, hi.subspaces(model.floating())):
            found = spaces.explain(direction, "m")
            joint = np.array(model.joint, dtype=found.A.dtype)
            assert found and found.verify()
            assert np.abs(found.A @ joint - joint @ found.A + found.C - found.change).max() < 1e-12
            assert np.abs(found.A.sum(axis=1)).max() < 1e-12


@pytest.mark.parametrize("model", MODELS)
def test_a_visible_direction_gets_a_shortest_word(model):
    oracle, spaces = Oracle(model), hi.subspaces(model)
    for direction in spaces.visible.m_basis[-1:]:
        found, row = spaces.explain(direction, "m"), oracle.rows([direction])[0]
        assert found.invisible is False and found.verify()
        assert not (oracle.jacobian(len(found.word) - 1) @ row % PRIME).any()
        place = np.ravel_multi_index(found.word[::-1], (len(model.joint),) * len(found.word))
        slope = int(oracle.jacobian(len(found.word))[place] @ row)
        assert (slope * found.slope.denominator - found.slope.numerator) % PRIME == 0
        rounded = hi.subspaces(model.floating()).explain(direction, "m")
        assert len(rounded.word) == len(found.word) and rounded.verify()
        assert set(spaces.conditions(direction, "m").corrected.values()) == {False}


@pytest.mark.parametrize("model", [model for model in MODELS if is_irreducible(model.pattern)][:6])
def test_the_representative_is_the_derivative_of_the_family(model):
    rng, spaces = np.random.default_rng(0), hi.subspaces(model)
    parts = (model.transition, model.emission) if isinstance(model, hi.HMM) else (model.joint,)
    function = tuple(rng.integers(-3, 4, part.shape) for part in parts)
    function = function if len(parts) == 2 else function[0]
    representative = spaces.representative(function)
    assert representative in spaces.G1
    family = hi.exponential_family(model, [function], prune=False)
    ahead, behind = (flat(tuple(family.entries([step]).values())) for step in (1e-6, -1e-6))
    change = flat(spaces.convert(representative, "m")).astype(float)
    assert np.allclose((ahead - behind) / 2e-6, change, atol=1e-7)
    assert np.allclose(
        flat(hi.subspaces(model.floating()).representative(function)), flat(representative).astype(float)
    )


def test_the_printed_word_length_is_too_short():
    model = hi.IndexedHMM([[["1/8", "3/8"], ["1/4", "1/4"]], [["1/4", "1/4"], ["1/8", "3/8"]]], ["1/2", "1/2"])
    found = hi.subspaces(model).conditions(
        {"joint[0,0,0]": 1, "joint[1,0,0]": -1, "joint[0,1,0]": -1, "joint[1,1,0]": 1}, "m"
    )
    assert found.lengths == {"corrected": 2, "printed": 1}
    assert found.printed == {"B1": False, "B2": False, "B3": True, "B4": True} and not found["B3"]


def test_a_forged_certificate_fails_and_a_leaking_direction_is_refused():
    spaces = hi.subspaces(hi.IndexedHMM([[[0.1, 0.2], [0.3, 0.4]], [[0.4, 0.3], [0.2, 0.1]]]))
    found = spaces.explain(spaces.N2.basis[0])
    change, similarity = found._parts
    assert not dataclasses.replace(found, _parts=(change, similarity * 2)).verify()
    with pytest.raises(hi.ModelError, match="row's sum"):
        spaces.explain({"joint[0,0,0]": 1}, "m")
