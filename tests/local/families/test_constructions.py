"""The generators by formula, conditions E1-E3 and the two-state cases."""

import numpy as np
import pytest
import sympy

import hmmident as hi
from hmmident.local import families
from tests import planted
from tests.word_jacobian import Oracle, assert_is_basis, flat, rank, small_models


def general(seed, states, symbols, initial=None):
    weights = np.random.default_rng(seed).integers(1, 30, (states, symbols * states))
    return hi.IndexedHMM(planted.stochastic(weights).reshape(states, symbols, states).swapaxes(0, 1), initial)


@pytest.mark.parametrize(("states", "symbols"), [(2, 2), (2, 3), (3, 2), (3, 3), (4, 2)])
@pytest.mark.parametrize("fixed", [False, True])
def test_section_5_and_the_closed_form(states, symbols, fixed):
    model = general(states + symbols, states, symbols, np.eye(states, dtype=int)[-1] if fixed else None)
    oracle, generators = Oracle(model), families.section5_generators(model)
    assert_is_basis(oracle, generators)
    assert_is_basis(oracle, families.closed_form_generators(model))
    counts = sum(generator.any(axis=(1, 2)).astype(int) for generator in generators).tolist()
    assert fixed or counts == [states, states**2 - states] + [states**2] * (symbols - 2)
    for form in (model, model.floating()):
        assert families.regularity(form).to_dict() == {"E1": True, "E2": True, "E3": True, "symbols": [0, 1]}


def test_examples_1_and_2_are_independent_modulo_n():
    for model, number in (general(0, 3, 2), 15), (planted.dense(np.random.default_rng(0), 3, 4).exact(), 15):
        oracle, generators = Oracle(model), families.example_generators(model)
        assert len(generators) == number
        assert rank(oracle.trivial(), oracle.rows(generators) * oracle.entries) == len(oracle.entries)


def test_conditions_fail_where_they_should():
    coin = hi.IndexedHMM([[["1/4", "1/4"], ["1/4", "1/4"]]] * 2)
    commuting = hi.IndexedHMM([[[0.5, 0], [0, 0.2]], [[0.5, 0], [0, 0.8]]], [0.5, 0.5])
    for model, wanted in (coin, (False, True, False)), (commuting, (True, False, False)):
        for form in (model, model.floating()):
            found = families.regularity(form)
            assert wanted == (found.E1, found.E2, found.E3)
    with pytest.raises(hi.ModelError, match="E1"):
        families.closed_form_generators(coin)


def test_sympy_forms_evaluate_to_the_arrays():
    generators = families.closed_form_generators(general(1, 2, 2))
    letters = sympy.symbols("y i j", integer=True)
    for array, expression in zip(generators, generators.to_sympy(), strict=True):
        values = [expression.subs(dict(zip(letters, place, strict=True))) for place in np.ndindex(2, 2, 2)]
        assert values == list(flat(array))
    assert hi.exponential_family(general(1, 2, 2)).generators.to_latex()[0] == r"\delta_{0 y}"


def test_two_state_cases():
    models = [m for m in small_models(5, 60, largest=2) if (m.joint > 0).all()]
    for model in models:
        assert_is_basis(Oracle(model), families.two_state_case(model).generators)
    assert len({families.two_state_case(model.floating()).case for model in models}) >= 5
