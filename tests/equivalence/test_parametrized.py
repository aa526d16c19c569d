"""Conditions for equality, by substitution into enumerated words."""

from itertools import product

import numpy as np
import pytest
import sympy

import hmmident as hi
from hmmident import builders
from hmmident.equivalence.parametrized.equality import equality_conditions, law_conditions
from hmmident.equivalence.systems.linearize import common_field
from tests import symbolic_oracle as oracle

CHAIN = [["1-p", "p"], ["r", "1-r"]]
CHANNEL = builders.gilbert_elliott(symbols=None)
SWAPPED = hi.HMM(CHAIN, [["h", "1-h"], ["k", "1-k"]])


def poisson(*rates):
    return [{"family": "poisson", "rate": rate} for rate in rates]


def conditions(first, second, time_limit=None):
    if first.has_laws:
        return law_conditions(first, second, time_limit)
    field = common_field([first, second])
    return equality_conditions([(first.system(field), second.system(field))], time_limit)


def vanish(functions, point):
    return abs(oracle.evaluate(functions, point)).max() < 1e-100


PAIRS = {
    "swapped emissions": (CHANNEL, SWAPPED),
    "independent symbols": (CHANNEL, hi.HMM([[1]], [["c", "1-c"]])),
    "lumpable": (
        hi.HMM([["*", "a", "b"], ["a", "*", "c"], ["d", "d", "*"]], [[1, 0], [1, 0], [0, 1]]),
        hi.HMM([["*", "b"], ["1/2", "1/2"]], [[1, 0], [0, 1]]),
    ),
    "Poisson": (hi.HMM(CHAIN, poisson("u", "v")), hi.HMM(CHAIN, poisson("v", "w"))),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_the_conditions_hold_just_where_all_words_agree(pair):
    found, rng = conditions(*pair), np.random.default_rng(0)
    names = list(dict.fromkeys(key for model in pair for key in model.parameters))
    differences = [a - b for a, b in zip(*(oracle.words(model, 3, letters=3) for model in pair), strict=True)]
    assert found.complete and found.all_cases
    grid = product([sympy.Rational(1, 4), sympy.Rational(3, 4)], repeat=len(names))
    points = [dict(zip(sympy.symbols(names), values, strict=True)) for values in grid]
    points += [oracle.point_on(case, names, rng) for case in found.cases]
    verdicts = [vanish(differences, point) for point in points]
    assert set(verdicts) == {True, False}
    assert verdicts == [vanish(found, point) for point in points]
    assert verdicts == [any(vanish(case, point) for case in found.cases) for point in points]


def test_swapped_emissions_need_equal_rows_or_a_symmetric_chain():
    p, r, h, k = sympy.symbols("p r h k")
    found = hi.compare(CHANNEL, SWAPPED).conditions
    assert list(found) == [(h - k) * (p - r)] and found.assumptions == (p + r,)


def test_always_never_and_only_after_relabelling():
    always = conditions(CHANNEL, hi.HMM([["1-r", "r"], ["p", "1-p"]], [["h", "1-h"], ["k", "1-k"]]))
    assert (list(always), always.cases) == ([], ((),))
    never = conditions(hi.HMM([[1]], [["p", "*"]]), hi.HMM([[0, 1], [1, 0]], [[1, 0], [0, 1]]))
    assert (list(never), never.cases, never.complete) == ([1], (), True)
    found = conditions(CHANNEL, hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[0.5, 0.5], [0.1, 0.9]]))
    solutions = [sympy.solve(case, dict=True)[0] for case in found.cases]
    tenths = {tuple(10 * solution[x] for x in sympy.symbols("p r k h")) for solution in solutions}
    assert tenths == {(1, 3, 5, 1), (3, 1, 1, 5)}


def test_normal_laws_must_agree_in_both_parameters():
    def normal(*pairs):
        return [{"family": "normal", "mean": mean, "sd": sd} for mean, sd in pairs]

    found = conditions(hi.HMM([[0.5, 0.5], [0.2, 0.8]], normal("ms", "nt")), hi.HMM([[1]], normal((0, 2))))
    assert [set(map(str, case)) for case in found.cases] == [{"m", "n", "2 - s", "2 - t"}]


def test_without_time_nothing_is_claimed():
    found = conditions(CHANNEL, SWAPPED, 0)
    assert not (found.complete or found.all_cases or found.cases) and "Time ran out" in str(found)


@pytest.mark.parametrize("value", ["1/3", "0.8714908518769534", "0.00123"])
def test_a_condition_that_fixes_a_parameter_shows_its_value(value):
    known = hi.HMM([[1]], [[value, f"1-{value}"]], exact=True)
    assert f"p = {value}\n" in str(hi.compare(hi.HMM([[1]], [["p", "*"]]), known))
