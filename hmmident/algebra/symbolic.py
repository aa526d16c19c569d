"""The symbolic back end: rational functions of named parameters, on python-flint's polynomials."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpz_mpoly_ctx

from hmmident.algebra.budget import Budget, budgeted
from hmmident.algebra.expressions import FUNCTIONS, Arithmetic, Expression, name, number, product, total
from hmmident.algebra.fields import Field
from hmmident.algebra.polynomials import Polynomial, distinct_factors, factored, powers_of, variables


class RationalFunction:
    """A quotient of coprime integer polynomials, the second with a positive leading coefficient."""

    __slots__ = ("denominator", "field", "numerator")

    def __init__(self, field: "RationalFunctions", numerator: Polynomial, denominator: Polynomial) -> None:
        self.field, self.numerator, self.denominator = field, numerator, denominator

    def __add__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        field, other = self.field, self.field.scalar(other)
        if not self or not other:
            return self or other
        # Henrici's sum: only what the denominators share can cancel.
        mine, theirs = field.coprime(self.denominator, other.denominator)
        above = field.times(self.numerator, theirs) + field.times(other.numerator, mine)
        above, shared = field.coprime(above, self.denominator / mine)
        return RationalFunction(field, above, field.times(field.times(mine, theirs), shared))

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        field, other = self.field, self.field.scalar(other)
        if not self or not other:
            return other if self else self
        a, d = field.coprime(self.numerator, other.denominator)
        c, b = field.coprime(other.numerator, self.denominator)
        return RationalFunction(field, field.times(a, c), field.times(b, d))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "RationalFunction":
        return RationalFunction(self.field, -self.numerator, self.denominator)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __pow__(self, exponent: int) -> "RationalFunction":
        if exponent < 0:
            return self._inverse() ** -exponent
        if exponent < 2:
            return self if exponent else self.field.scalar(1)
        half = self ** (exponent // 2)
        square = (self.field.times(part, part) for part in (half.numerator, half.denominator))
        return RationalFunction(self.field, *square) * self ** (exponent % 2)

    def _inverse(self) -> "RationalFunction":
        if not self:
            raise ZeroDivisionError("division by zero")
        if not self.numerator.is_constant():
            self.field.divisors.append(self.numerator)
        sign = 1 if self.numerator.leading_coefficient() > 0 else -1
        return RationalFunction(self.field, sign * self.denominator, sign * self.numerator)

    def __truediv__(self, other: Any) -> Any:
        return NotImplemented if isinstance(other, np.ndarray) else self * self.field.scalar(other)._inverse()

    def __rtruediv__(self, other: Any) -> Any:
        return self._inverse() * other

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RationalFunction | Expression | int | Fraction | np.integer):
            return NotImplemented
        other = self.field.scalar(other)
        return self.numerator == other.numerator and self.denominator == other.denominator

    @property
    def unknowns(self) -> set[int]:
        """The positions in ``field.generators`` of those that occur."""
        return variables(self.numerator) | variables(self.denominator)

    @property
    def terms(self) -> int:
        return len(self.numerator) + len(self.denominator)

    def substitute(self, unknown: int, value: "RationalFunction") -> "RationalFunction":
        """The function with ``value`` for one generator. Raises ``ZeroDivisionError`` at a pole."""

        def horner(polynomial: Polynomial) -> RationalFunction:
            result = self.field.scalar(0)
            for coefficient in reversed(powers_of(polynomial, unknown)):
                result = result * value + self.field.polynomial(coefficient)
            return result

        return horner(self.numerator) / horner(self.denominator)

    def partial(self, unknown: int) -> "RationalFunction":
        """The derivative in one generator, the others held."""
        field, above, below = self.field, self.numerator, self.denominator
        slope = field.times(above.derivative(unknown), below) - field.times(above, below.derivative(unknown))
        return RationalFunction(field, *field.coprime(slope, field.times(below, below)))

    def gradient(self) -> dict[str, "RationalFunction"]:
        """The non-zero derivatives in the names, through any calls of exp, log, sqrt and expit."""
        slopes: dict[str, Any] = {}
        for unknown in sorted(self.unknowns):
            outer = self.partial(unknown)
            for key, inner in self.field.generators[unknown].gradient().items():
                slopes[key] = outer * inner + slopes.get(key, 0)
        return {key: slope for key, slope in slopes.items() if slope}

    def to_expression(self) -> Expression:
        return self.field.to_expression(self.numerator) / self.field.to_expression(self.denominator)

    def to_sympy(self) -> Any:
        return self.field.to_sympy(self.numerator) / self.field.to_sympy(self.denominator)

    def __repr__(self) -> str:
        return str(self.to_sympy())

    def __reduce__(self) -> tuple[Any, ...]:
        """FLINT's polynomials cannot be pickled, so their terms are."""
        parts = (self.numerator, self.denominator)
        return _from_terms, (self.field, *({tuple(map(int, m)): int(c) for m, c in part.terms()} for part in parts))


def _from_terms(field: "RationalFunctions", *parts: dict[tuple[int, ...], int]) -> RationalFunction:
    return RationalFunction(field, *map(field.context.from_dict, parts))


class RationalFunctions(Field):
    """The field that the names in some expressions generate. Its arrays are NumPy arrays of ``RationalFunction``.

    Each call of exp, log, sqrt or expit is one more unknown (see ``is_free``). ``divisors`` collects the polynomials
    that were divided by: a result holds wherever none of them vanishes.

    >>> from hmmident.algebra.parser import parse
    >>> field = RationalFunctions([entry := parse("(p^2 - p)/(p*r - r)")])
    >>> field.scalar(entry), field.assumptions()
    (p/r, (r, 1 - p))
    """

    def __init__(self, expressions: Iterable[Expression], budget: Budget | None = None) -> None:
        nodes = (node for expression in dict.fromkeys(expressions) for node in expression.nodes())
        found: dict[Expression, None] = {}
        for node in nodes:
            if node.kind in ("name", *FUNCTIONS) and _complement(node) not in found:
                found[node] = None
        self.generators = tuple(found)
        self.context = fmpz_mpoly_ctx.get(("x", max(1, len(self.generators))), "degrevlex")
        self.divisors: list[Polynomial] = []
        self.budget = budget or Budget()
        self._one = self.context.constant(1)
        self._known: dict[Any, RationalFunction] = {
            node: self.polynomial(self.context.gen(k)) for k, node in enumerate(self.generators)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return RationalFunctions, (self.generators,)

    @property
    def is_free(self) -> bool:
        """Whether the unknowns are names alone. If not, a zero is still a zero, but a non-zero may be one too."""
        return all(node.kind == "name" for node in self.generators)

    @contextmanager
    def limited(self, seconds: float | None, title: str) -> Iterator[Budget]:
        """Within the block, arithmetic shows progress, and raises ``TimeLimitError`` after ``seconds``."""
        outer = self.budget
        with budgeted(seconds, title) as self.budget:
            try:
                yield self.budget
            finally:
                self.budget = outer

    def times(self, first: Polynomial, second: Polynomial) -> Polynomial:
        self.budget.afford(first, second)
        return first * second

    def coprime(self, first: Polynomial, second: Polynomial) -> tuple[Polynomial, Polynomial]:
        """Both polynomials without their greatest common divisor."""
        if first.is_one() or second.is_one():
            return first, second
        self.budget.afford(first, second)
        divisor = first.gcd(second)
        return (first, second) if divisor.is_one() else (first / divisor, second / divisor)

    def polynomial(self, polynomial: Polynomial) -> RationalFunction:
        return RationalFunction(self, polynomial, self._one)

    def cleared(self, functions: Sequence[RationalFunction]) -> tuple[list[Polynomial], Polynomial]:
        """Numerators over the least common denominator, and that."""
        common = self._one
        for function in functions:
            common = self.times(common, self.coprime(function.denominator, common)[0])
        return [self.times(function.numerator, common / function.denominator) for function in functions], common

    def scalar(self, value: Any) -> RationalFunction:
        """A rational function from an integer, a ``Fraction`` or an ``Expression``."""
        if isinstance(value, RationalFunction):
            return value
        if not isinstance(value, Expression):
            constant = self.context.constant
            return RationalFunction(self, constant(int(value.numerator)), constant(int(value.denominator)))
        if value in self._known:
            return self._known[value]
        if value.kind in ("name", *FUNCTIONS):
            return 1 - self._known[_complement(value) or value]
        if value.kind == "number":
            return self.scalar(value.constant)
        parts = [part for part in value.arguments if isinstance(part, Expression)]
        outline = Expression(value.kind, *(name(str(k)) for k in range(len(parts))), *value.arguments[len(parts) :])
        return outline.evaluate({str(k): self.scalar(part) for k, part in enumerate(parts)}, Arithmetic(self.scalar))

    def array(self, values: Any) -> np.ndarray:
        values = np.asarray(values, dtype=object)
        scalars = map(self.scalar, values.ravel().tolist())
        return np.fromiter(scalars, dtype=object, count=values.size).reshape(values.shape)

    def nonzero(self, array: Any) -> np.ndarray:
        return np.asarray(array, dtype=object).astype(bool)

    def assumptions(self, divisors: Iterable[Polynomial] | None = None) -> tuple[Any, ...]:
        """The distinct irreducible factors of ``divisors``, in SymPy and simplest first: none may vanish."""
        factors = distinct_factors(self.divisors if divisors is None else divisors)
        return tuple(self.to_sympy(factor) for factor in factors if factor not in self.units)

    @cached_property
    def units(self) -> list[Polynomial]:
        """The irreducible polynomials that have no zero, since exp and expit miss 0, and expit misses 1."""
        calls = [(node.kind, self.context.gen(k)) for k, node in enumerate(self.generators) if node.kind != "name"]
        expits = [1 - x for kind, x in calls if kind == "expit"]
        return [*expits, *(shift + x for kind, x in calls if kind in ("exp", "expit") for shift in (0, 1))]

    def to_expression(self, polynomial: Polynomial) -> Expression:
        """One of ``context``'s polynomials as an ``Expression``, factored."""
        content, factors = factored(polynomial)
        parts = [
            total(product([number(c), *powers]) for c, powers in self._terms(factor, self.generators)) ** multiplicity
            for factor, multiplicity in factors
        ]
        return product([number(content), *parts])

    def to_sympy(self, polynomial: Polynomial) -> Any:
        """One of ``context``'s polynomials in SymPy, factored."""
        import sympy

        content, factors = factored(polynomial)
        unknowns = {k: self.generators[k].to_sympy() for k in variables(polynomial)}
        parts = [
            sympy.Add(*(sympy.Mul(c, *powers) for c, powers in self._terms(factor, unknowns))) ** multiplicity
            for factor, multiplicity in factors
        ]
        return sympy.Mul(sympy.Rational(content), *parts)

    def _terms(self, polynomial: Polynomial, unknowns: Sequence[Any] | Mapping[int, Any]) -> Iterator[tuple[int, Any]]:
        present = sorted(variables(polynomial))
        for powers, coefficient in polynomial.terms():
            self.budget.check()
            yield int(coefficient), [unknowns[k] ** int(powers[k]) for k in present if powers[k]]

    def sympy_array(self, array: Any) -> np.ndarray:
        array = self.array(array)
        entries = (entry.to_sympy() for entry in array.flat)
        return np.fromiter(entries, dtype=object, count=array.size).reshape(array.shape)


def _complement(node: Expression) -> Expression | None:
    """``expit(-x)`` for ``expit(x)``: the two sum to 1, and one is in the derivative of the other."""
    return Expression("expit", -node.arguments[0]) if node.kind == "expit" else None
