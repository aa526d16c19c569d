"""Lemmas 12 to 14 on disguised HMMs, and on one model for each way to fail."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

import hmmident as hi
from hmmident.equivalence.independent import uniqueness
from tests import planted
from tests.word_jacobian import small_models


def disguised(rng, model, stationary):
    """The HMM in a basis near enough to its own for every entry to stay positive."""
    size = len(model.initial)
    basis = np.eye(size, dtype=int) * Fraction(499, 500) + planted.dense(rng, size, 1).transition / 500
    inverse = np.array([[Fraction(x.p, x.q) for x in row] for row in sympy.Matrix(basis).inv().tolist()])
    return hi.IndexedHMM(basis @ model.exact().joint @ inverse, None if stationary else model.initial @ inverse)


def assert_same_words(first, second):
    words = [planted.word_probabilities(model, 2 * first.size - 1) for model in (first, second)]
    assert all(abs(words[0][word] - words[1][word]) < 1e-10 for word in words[0])


@pytest.mark.parametrize(("states", "alike"), [(2, False), (3, False), (4, False), (3, True), (4, True)])
@pytest.mark.parametrize("stationary", [False, True])
def test_a_disguised_hmm_is_found(states, alike, stationary):
    rng = np.random.default_rng(states)
    hidden = planted.dense(rng, states, 2, largest=9)
    hidden.emission[:] = planted.stochastic([[max(k, alike) + 1, 3] for k in range(states)])
    model = disguised(rng, hidden, stationary)
    for form in (model, model.floating()):
        found = hi.independent_type(form)
        assert found and isinstance(found.model, hi.HMM) and found.model.exact == form.exact
        assert_same_words(model, found.model)
        assert np.allclose(sorted(found.model.emission[:, 0].astype(float)), hidden.emission[:, 0].astype(float))


def two_state_answer(model):
    """Lemma 14 with SymPy's radicals, for a minimal stationary model with two states and two symbols."""
    joint = [sympy.Matrix(matrix) for matrix in model.joint]
    transition = joint[0] + joint[1]
    if transition.det() == 0:
        return False
    spectrum = (joint[0] * transition.inv()).T.eigenvects()
    if len(spectrum) < 2 or not all(value.is_real and 0 <= value <= 1 and sum(rows[0]) for value, _, rows in spectrum):
        return False
    basis = sympy.Matrix([list(rows[0] / sum(rows[0])) for _, _, rows in spectrum]).evalf(40)
    return bool(min(basis * transition * basis.inv()) > -1e-30)


def test_two_states_against_radicals():
    rng, answers = np.random.default_rng(0), []
    while len(answers) < 16:
        weights = rng.integers(0, 5, (2, 4)) + np.array([[0, 0, 0, 1], [0, 0, 1, 0]])
        model = hi.IndexedHMM(planted.stochastic(weights).reshape(2, 2, 2).swapaxes(0, 1))
        if hi.subspaces(model).NP.dimension == 0 and hi.structure(model).order == 2:
            found = hi.independent_type(model)
            assert found.verdict == two_state_answer(model)
            assert hi.independent_type(model.floating()).verdict in (found.verdict, None)
            answers.append((found.verdict and found.model.exact) or found.reason)
            if found.verdict:
                assert_same_words(model, found.model)
    assert len(set(answers)) >= 4


def test_every_yes_has_the_same_words():
    models = [model for model in small_models(6, 40, letters=2) if isinstance(model, hi.IndexedHMM)]
    found = [(model, answer.model) for model in models if (answer := hi.independent_type(model)).verdict]
    for model, twin in found:
        assert twin.size <= model.size
        assert_same_words(model, twin)
    assert len(found) >= 4


def test_three_symbols_do_not_commute_in_general():
    joint = planted.stochastic([[1, 2, 3, 4, 5, 7], [3, 1, 4, 1, 5, 2]]).reshape(2, 3, 2).swapaxes(0, 1)
    for form in (hi.IndexedHMM(joint), hi.IndexedHMM(joint).floating()):
        assert not hi.independent_type(form) and "do not commute" in hi.independent_type(form).reason


def test_a_redundant_model_is_never_refused():
    turning = np.array([[["1/10", "4/10"], ["1/10", "1/10"]], [["4/10", "1/10"], ["3/10", "5/10"]]], dtype=object)
    joint = np.frompyfunc(Fraction, 1, 1)(turning)[:, [0, 1, 1]][:, :, [0, 1, 1]] / np.array([1, 2, 2])
    assert hi.independent_type(hi.IndexedHMM(turning)).verdict is False
    with pytest.raises(hi.UndecidedError):
        bool(hi.independent_type(hi.IndexedHMM(joint)))


def test_symbolic_products_and_symbols_of_the_next_state():
    named = hi.HMM([["1-p", "p"], ["r", "1-r"]], [[1, 0], ["h", "1-h"]])
    assert (hi.independent_type(named.indexed()).model.emission == named.emission).all()
    entering = hi.IndexedHMM([[[0.5, 0], [0.2, 0]], [[0, 0.5], [0, 0.8]]], [1, 0])
    assert_same_words(entering, hi.independent_type(entering).model)


def test_uniqueness():
    rng = np.random.default_rng(0)
    model = planted.dense(rng, 3, 2)
    forgetting = model._replace(transition=model.transition[[0, 0, 2]])
    for build in (planted.Planted.exact, planted.Planted.floating):
        found = uniqueness(build(model))
        assert found and not found.independent_emissions
        assert uniqueness(build(planted.dense(rng, 3, 3))).independent_emissions
        assert uniqueness(build(forgetting)).verdict is None and not uniqueness(build(forgetting)).invertible
        assert not uniqueness(build(planted.split(rng, model))).distinct_emissions
