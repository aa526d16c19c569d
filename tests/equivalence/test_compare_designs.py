"""``compare`` with emission laws, rates, finite designs and parameters."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import sympy
from scipy.linalg import expm

import hmmident as hi

STICKY = [[0.9, 0.1], [0.2, 0.8]]
both_arithmetics = pytest.mark.parametrize("exact", [True, False])


def law(family, **parameters):
    return {"family": family, **parameters}


def marks(probabilities):
    return law("independent", channels=[law("bernoulli", p=p) for p in probabilities])


def single(emission, exact=None):
    return hi.HMM([[1]], [emission], exact=exact)


def assert_separated(first, second):
    found = hi.compare(first, second)
    assert found.equivalent is False and found.verify()
    one, other = (float(model.probability(found.word, found.delay)) for model in (first, second))
    assert abs(one - other) > 1e-6 * max(one, other)
    return found


NORMALS = [law("normal", mean=0, sd=1), law("normal", mean=3, sd=2)]
SAME_LAWS = [
    (law("binomial", n=2, p=0.5), law("categorical", probabilities=[0.25, 0.5, 0.25])),
    (law("mixture", weights=[0.5, 0.5], components=[law("bernoulli", p=0.2), law("bernoulli", p=0.6)]), [0.6, 0.4]),
    (law("independent", channels=NORMALS), law("normal", mean=[0, 3], covariance=[[1, 0], [0, 4]])),
    tuple(law("mixture", weights=[0.3, 0.7][::k], components=NORMALS[::k]) for k in (1, -1)),
]
OTHER_LAWS = [
    (law("poisson", rate=3), law("poisson", rate=3.01)),
    (law("exponential", rate=1), law("normal", mean=1, sd=1)),
    (law("poisson", rate=1), [0.5, 0.5]),
    (law("independent", channels=NORMALS), law("normal", mean=[0, 3], covariance=[[1, 0.1], [0.1, 4]])),
    (law("mixture", weights=[0.5, 0.5], components=[marks([0.2, 0.2]), marks([0.6, 0.6])]), marks([0.4, 0.4])),
    (
        law("mixture", weights=[0.5, 0.5], components=[law("binomial", n=9, p=0.2), law("binomial", n=9, p=0.6)]),
        law("binomial", n=9, p=0.4),
    ),
]


@both_arithmetics
def test_laws(exact):
    for one, other in SAME_LAWS:
        found = hi.compare(single(one, exact), single(other, exact))
        assert found and found.verify()
    for one, other in OTHER_LAWS:
        assert_separated(single(one, exact), single(other, exact))
    assert len(assert_separated(*(hi.HMM(t, NORMALS, [0.5, 0.5], exact=exact) for t in (STICKY, np.eye(2)))).word) == 2


@both_arithmetics
def test_many_marks_are_not_expanded(exact):
    rng = np.random.default_rng(0)
    rows = rng.integers(1, 99, (2, 60)) / 100
    first = hi.HMM(STICKY, list(map(marks, rows)), exact=exact)
    assert hi.compare(first, hi.HMM([[0.8, 0.2], [0.1, 0.9]], list(map(marks, rows[::-1])), exact=exact))
    rows[1, -1] = 0.995
    assert_separated(first, hi.HMM(STICKY, list(map(marks, rows)), exact=exact))


@both_arithmetics
def test_rates(exact):
    rates, seen = np.array([[-3, 1, 2], [4, -6, 2], [1, 1, -2]]), [[1, 0], [1, 0], [0, 1]]
    first = hi.HMM(rates=rates, emission=seen, exact=exact)
    assert hi.compare(first, hi.HMM(rates=[[-2, 2], [2, -2]], emission=[[1, 0], [0, 1]], exact=exact)).verify()
    found = assert_separated(first, hi.HMM(rates=2 * rates, emission=seen, exact=exact))
    row = first.initial.astype(float)
    for symbol, gap in zip(found.word, np.diff(found.times, prepend=0), strict=True):
        row = row @ expm(rates * gap) * np.array(seen)[:, symbol]
    assert found.probabilities[0] == pytest.approx(row.sum())


@both_arithmetics
def test_short_sequences_hide_late_differences(exact):
    def model(last, length):
        return hi.HMM(
            np.eye(4, k=1) + np.diag([0, 0, 0, 1]), [[0.5, 0.5]] * 3 + [last], [1, 0, 0, 0], length=length, exact=exact
        )

    for length in (1, 3):
        found = hi.compare(model([0.5, 0.5], length), model([0.9, 0.1], length))
        assert found and found.verify() and found.length == length
    assert_separated(model([0.5, 0.5], 4), model([0.9, 0.1], 4))


@pytest.mark.parametrize("number", [Fraction, float])
def test_cohorts_that_differ_only_in_a_product(number):
    model = hi.builders.cormack_jolly_seber(4)
    values = dict.fromkeys(model.parameters, number(Fraction(2, 3)))
    first = model.at(values | {"phi3": number(Fraction(1, 3)), "p4": number(Fraction(6, 7))})
    found = hi.compare(first, model.at(values | {"phi3": number(Fraction(6, 7)), "p4": number(Fraction(1, 3))}))
    assert found and found.verify() and found.relabelling is None
    found = hi.compare(first, model.at(values))
    assert not found and found.verify() and found.cohort == 0
    assert found.probabilities[0] == first.cohorts[0].probability(found.word, found.delay)


def test_parameters():
    emission = [["k", "*"], ["h", "*"]]
    first = hi.HMM([["*", "p"], ["r", "*"]], emission)
    swapped = hi.compare(first, hi.HMM([["*", "r"], ["p", "*"]], emission[::-1]))
    assert swapped and swapped.verify() and swapped.relabelling == (1, 0)
    assert swapped.similarity.tolist() == [[0, 1], [1, 0]]
    second = hi.HMM([["*", "p"], ["r", "*"]], emission[::-1])
    found = hi.compare(first, second)
    assert not found and found.verify() and sympy.simplify(np.subtract(*found.probabilities)) != 0
    for values in product(map(Fraction, ("1/3", "1/5")), repeat=4):
        point = dict(zip("prkh", values, strict=True))
        vanish = all(polynomial.subs(point) == 0 for polynomial in found.conditions)
        assert vanish == hi.compare(first.at(point), second.at(point)).equivalent


def test_a_map_that_depends_on_the_parameters():
    memoryless = hi.HMM([["w", "*"], ["w", "*"]], [["a", "*"], ["b", "*"]])
    found = hi.compare(memoryless, hi.HMM([[1]], [["w*a + (1-w)*b", "*"]]))
    assert found and found.verify() and found.failure_probability <= 1e-12


def test_functions_with_hidden_identities_are_not_told_apart():
    assert hi.compare(single(["exp(-a)*exp(-b)", "*"]), single(["exp(-a-b)", "*"]))
    assert not hi.compare(single(["exp(-a)*exp(-b)", "*"]), single(["exp(-a*b)", "*"]))
    found = hi.compare(single(law("poisson", rate="a")), single(law("poisson", rate="2*a")))
    assert not found and found.verify() and found.values["a"] > 0 and list(found.conditions) == [1]
