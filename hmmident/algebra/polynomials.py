"""Small routines on python-flint's multivariate polynomials, with integer or rational coefficients alike."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

Polynomial = Any


def variables(polynomial: Polynomial) -> set[int]:
    return {k for k, degree in enumerate(polynomial.degrees()) if degree > 0}


def complexity(polynomial: Polynomial) -> tuple[int, int]:
    """A key that sorts simple polynomials first."""
    return int(polynomial.total_degree()), len(polynomial)


def powers_of(polynomial: Polynomial, variable: int) -> list[Polynomial]:
    """The coefficients of one variable's powers, from the 0th."""
    coefficients, x = [], polynomial.context().gen(variable)
    while polynomial:
        polynomial, constant = divmod(polynomial, x)
        coefficients.append(constant)
    return coefficients


def _factor(polynomial: Polynomial) -> tuple[Any, list[tuple[Polynomial, int]]]:
    try:
        return polynomial.factor()
    except OverflowError:
        # python-flint 0.9 cannot sort integer factors with coefficients above 2^31, but can sort rational ones.
        from flint import fmpq_mpoly_ctx

        context = polynomial.context()
        rational = fmpq_mpoly_ctx.get(context.names(), context.ordering()).from_dict(polynomial.to_dict())
        constant, pairs = rational.factor()
        return constant, [(context.from_dict({m: int(c) for m, c in f.terms()}), power) for f, power in pairs]


def factored(polynomial: Polynomial) -> tuple[Fraction, list[tuple[Polynomial, int]]]:
    """The content, and the irreducible factors with their multiplicities. A factor is ``1 - p``, never ``p - 1``."""
    constant, pairs = _factor(polynomial)
    content, factors = Fraction(int(constant.numerator), int(constant.denominator)), []
    for factor, multiplicity in pairs:
        last = len(factor) - 1
        sign = -1 if factor.coefficient(last) < 0 and not any(factor.monomial(last)) else 1
        content *= sign ** int(multiplicity)
        factors.append((sign * factor, int(multiplicity)))
    return content, factors


def distinct_factors(polynomials: Iterable[Polynomial]) -> list[Polynomial]:
    """The irreducible factors of any of the polynomials, simplest first."""
    distinct = {str(polynomial): polynomial for polynomial in polynomials if not polynomial.is_constant()}
    factors = {str(factor): factor for polynomial in distinct.values() for factor, _ in factored(polynomial)[1]}
    return sorted(factors.values(), key=complexity)


def common_divisor(polynomials: Iterable[Polynomial]) -> Polynomial:
    """The greatest common divisor of polynomials that are not all zero."""
    divisor, *others = sorted(filter(None, polynomials), key=len)
    for polynomial in others:
        if divisor.is_one():
            break
        divisor = divisor.gcd(polynomial)
    return divisor
