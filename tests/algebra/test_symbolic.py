"""Rational functions, ideals and equations against SymPy."""

from itertools import product

import numpy as np
import pytest
import sympy
from flint import fmpq_mpoly_ctx

from hmmident.algebra.budget import Budget, TimeLimitError
from hmmident.algebra.ideals import Ideal, groebner
from hmmident.algebra.linear import inverse
from hmmident.algebra.parser import parse
from hmmident.algebra.solving import solve
from hmmident.algebra.strata import ClosedSet, Elimination, Finding
from hmmident.algebra.symbolic import RationalFunctions

RING = fmpq_mpoly_ctx.get(("x", "y", "z"), "degrevlex")
GRID = list(product(range(-1, 3), repeat=3))


def random_polynomial(rng, terms=3):
    powers = map(tuple, rng.integers(0, 2, (terms, 3)).tolist())
    return RING.from_dict(dict(zip(powers, rng.choice([-1, 1, 2], terms).tolist(), strict=True)))


def in_sympy(polynomial):
    terms = {tuple(map(int, powers)): sympy.Rational(int(c.p), int(c.q)) for powers, c in polynomial.terms()}
    return sympy.Poly(terms, sympy.symbols("x y z")).as_expr()


def zeros(ideals):
    return {point for point in GRID if any(all(f(*point) == 0 for f in ideal.generators) for ideal in ideals)}


@pytest.mark.parametrize(
    "text",
    ["a/(a*b - b) + 1/(2 - 2*a) - 3/b^2", "(a/(2*b) - a/(2*b))*a + (a - b)^-3*(b - a)", "expit(a*b)/log(a + exp(b))"],
)
def test_arithmetic_and_derivatives(text):
    field, point = (
        RationalFunctions([expression := parse(text)]),
        {"a": sympy.Rational(2, 7), "b": sympy.Rational(3, 5)},
    )
    function, wanted = field.scalar(expression), expression.to_sympy()
    assert function.numerator.gcd(function.denominator).is_one() and function.denominator.leading_coefficient() > 0
    pairs = [(function, wanted), *((slope, wanted.diff(key)) for key, slope in function.gradient().items())]
    assert len(pairs) == 3
    assert all(abs((got.to_sympy() - other).subs(point).evalf(30)) < 1e-20 for got, other in pairs)


def test_an_elimination_records_its_assumptions_and_obeys_the_limit():
    entries = [[parse("a"), parse("exp(b)")], [parse("c"), parse("a")]]
    field = RationalFunctions(entry for row in entries for entry in row)
    with pytest.raises(TimeLimitError), field.limited(0, "Inverse"):
        inverse(field, field.array(entries))
    assert (inverse(field, field.array(entries)) @ field.array(entries) == field.eye(2)).all()
    assert set(map(str, field.assumptions())) == {"a", "a**2 - c*exp(b)"}


@pytest.mark.parametrize("seed", range(8))
def test_bases_and_components(seed):
    rng = np.random.default_rng(seed)
    equations = [random_polynomial(rng) * random_polynomial(rng, 2) for _ in range(2)]
    wanted = sympy.groebner(list(map(in_sympy, equations)), sympy.symbols("x y z"), order="grevlex", domain="QQ")
    assert set(map(in_sympy, groebner(equations, Budget())[0])) == set(wanted.exprs)
    assert zeros(Ideal(Budget()).components(equations)) == {p for p in GRID if all(f(*p) == 0 for f in equations)}


def test_saturation_leaves_the_twisted_cubic_without_its_line():
    x, y, z = RING.gens()
    ideal = Ideal(Budget(), basis=tuple(groebner([x * z - y * y, x * x * y - x * z], Budget())[0]))
    cubic = Ideal(Budget(), basis=tuple(groebner([*ideal.basis, *ideal.saturation(x * y)], Budget())[0]))
    assert zeros([cubic]) == {(t, t * t, t**3) for t in (-1, 0, 1)}


@pytest.mark.parametrize("seed", range(8))
def test_the_set_where_a_rank_drops(seed):
    rng = np.random.default_rng(seed)
    rows = [[random_polynomial(rng, 2) for _ in range(2)] for _ in range(3)]

    def examine(ideal):
        elimination = Elimination(ideal)
        rank = sum(elimination.extend(list(map(ideal.reduce, row))) for row in rows)
        return Finding(rank < 2, elimination.pivots)

    (locus := ClosedSet(examine, [], Budget())).search()
    ranks = {p: np.linalg.matrix_rank(np.array([[int(f(*p)) for f in row] for row in rows])) for p in GRID}
    assert zeros(locus.cases) == {point for point, rank in ranks.items() if rank < 2}


def test_equations_are_solved_contradicted_or_left():
    def solved(*texts):
        return solve(map(parse, texts), "xy", Budget())

    assert {key: str(f) for key, f in solved("exp(x) - a", "x*y - b").values.items()} == {
        "x": "log(a)",
        "y": "b/log(a)",
    }
    assert solved("x - a", "x - b").contradicted
    assert solved("x^2 - a").stuck


def test_factors_with_large_coefficients():
    entry = parse("6 * (2^70*x + y) * (5^50*x + y)^2 * (3^50*x + y + 1)")
    field = RationalFunctions([entry])
    assert sympy.expand(field.scalar(entry).to_sympy() - entry.to_sympy()) == 0
    assert len(field.assumptions([field.scalar(entry).numerator])) == 3
