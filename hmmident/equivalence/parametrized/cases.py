"""How symbolic results hold and show polynomial conditions."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import Any

from hmmident.algebra.budget import Budget
from hmmident.algebra.ideals import Ideal
from hmmident.algebra.polynomial_rows import integer_coefficients, rational_coefficients
from hmmident.algebra.polynomials import Polynomial, complexity, distinct_factors, variables
from hmmident.algebra.symbolic import RationalFunctions
from hmmident.results import Formula, Result

_LONGEST = 120
_MOST_CASES = 10
_SECONDS_TO_SHORTEN = 0.5

Case = tuple[Any, ...]
"""Irreducible SymPy polynomials that vanish together."""


class Expressions(Result, Sequence[Any]):
    """A result that is also the sequence of its SymPy ``expressions``."""

    expressions: tuple[Any, ...]

    def __getitem__(self, index: Any) -> Any:
        return self.expressions[index]

    def __len__(self) -> int:
        return len(self.expressions)


def nonzero_polynomials(field: RationalFunctions, denominators: Iterable[Polynomial]) -> list[Polynomial]:
    """The irreducible polynomials that vanish nowhere on a model's domain."""
    return distinct_factors([*denominators, *map(rational_coefficients, field.units)])


def assumptions(field: RationalFunctions, nonzero: Iterable[Polynomial]) -> tuple[Any, ...]:
    return field.assumptions(integer_coefficients(field, polynomial) for polynomial in nonzero)


def equation(field: RationalFunctions, polynomial: Polynomial, nonzero: Sequence[Polynomial] = ()) -> Any:
    """A SymPy product with the zeros of ``polynomial``: no constant, no repeated factor, and none of ``nonzero``."""
    import sympy

    field.budget.afford(polynomial, polynomial)
    factors = (factor for factor in distinct_factors([polynomial]) if factor not in nonzero)
    return sympy.Mul(*(_positive(field, integer_coefficients(field, factor)) for factor in factors))


def _positive(field: RationalFunctions, factor: Polynomial) -> Any:
    """Of a polynomial and its negative, the one that prints with fewer minus signs, or without a leading one."""
    shown = field.to_sympy(factor)
    return -shown if shown.could_extract_minus_sign() and shown.as_coeff_Add()[0] <= 0 else shown


def equations(
    field: RationalFunctions, polynomials: Sequence[Polynomial], nonzero: Sequence[Polynomial], budget: Budget
) -> list[Any]:
    """``equation`` for the polynomials, simplest first, as far as time allows."""
    shown: list[Any] = []
    with budget.share(1):
        shown.extend(equation(field, polynomial, nonzero) for polynomial in sorted(polynomials, key=complexity))
    return shown


def cases_of(field: RationalFunctions, ideals: Iterable[Ideal]) -> tuple[Case, ...]:
    """The ideals' equations in SymPy. Simple cases go first, and those that hold a parameter at 0 or 1 last."""

    def order(generators: list[Polynomial]) -> tuple[Any, ...]:
        is_extreme = any(
            f.total_degree() == len(variables(f)) == 1 and {*map(abs, f.coeffs())} == {1} for f in generators
        )
        return is_extreme, len(generators), list(map(complexity, generators))

    budget = Budget(_SECONDS_TO_SHORTEN)
    shortened = (sorted(ideal.essential_generators(budget), key=complexity) for ideal in ideals)
    return tuple(tuple(equation(field, f) for f in generators) for generators in sorted(shortened, key=order))


def case_lines(cases: Sequence[Case]) -> Iterator[Formula | str]:
    for number, case in enumerate(cases[:_MOST_CASES]):
        for k, polynomial in enumerate(case):
            yield _solved(polynomial, "   and " if k else "or " if number else "")
    if len(cases) > _MOST_CASES:
        yield f"  or one of {len(cases) - _MOST_CASES:,} more cases holds."


def _solved(polynomial: Any, lead: str) -> Formula | str:
    """An equation, solved if it fixes one parameter. A long fraction that ends as a decimal is shown as that."""
    constant, term = polynomial.as_coeff_Add()
    factor, name = term.as_coeff_Mul()
    if not name.is_Symbol:
        return formula(polynomial, f"{lead}0 = ")
    value = -constant / factor
    if value.q > 1000 and (decimal := Decimal(value.p) / value.q) == Fraction(value.p, value.q):
        value = value.evalf(len(decimal.as_tuple().digits))
    return Formula(value, f"{lead}{name} = ")


def formula(expression: Any, label: str = "") -> Formula | str:
    """A line of a report. An expression that is too long to read is left out."""
    size = sum(1 for _ in islice(_leaves(expression), _LONGEST + 1))
    return Formula(expression, label) if size <= _LONGEST else f"  {label}(over {_LONGEST} symbols long; not shown)"


def _leaves(expression: Any) -> Iterator[Any]:
    yield from [expression] if expression.is_Symbol else (leaf for part in expression.args for leaf in _leaves(part))


def assumption_lines(lead: str, nonzero: Sequence[Any]) -> Iterator[Formula | str]:
    if nonzero:
        yield lead
        yield from (formula(polynomial, "0 != ") for polynomial in nonzero)
