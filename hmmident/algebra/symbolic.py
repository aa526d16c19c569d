"""The symbolic back end: rational functions of named parameters, on python-flint's polynomials."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from flint import fmpz_mpoly_ctx

from hmmident.algebra.expressions import FUNCTIONS, Arithmetic, Expression, name
from hmmident.algebra.fields import Field


class RationalFunction:
    """A quotient of integer polynomials in lowest terms."""

    __slots__ = ("denominator", "field", "numerator")

    def __init__(self, field: "RationalFunctions", numerator: Any, denominator: Any) -> None:
        if not denominator.is_one():
            divisor = numerator.gcd(denominator) * (1 if denominator.leading_coefficient() > 0 else -1)
            numerator, denominator = numerator / divisor, denominator / divisor
        self.field, self.numerator, self.denominator = field, numerator, denominator

    def __add__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = self.field.scalar(other)
        if self.denominator == other.denominator:
            return RationalFunction(self.field, self.numerator + other.numerator, self.denominator)
        above = self.numerator * other.denominator + other.numerator * self.denominator
        return RationalFunction(self.field, above, self.denominator * other.denominator)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = self.field.scalar(other)
        return RationalFunction(self.field, self.numerator * other.numerator, self.denominator * other.denominator)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "RationalFunction":
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __pow__(self, exponent: int) -> "RationalFunction":
        if exponent >= 0:
            return RationalFunction(self.field, self.numerator**exponent, self.denominator**exponent)
        if not self:
            raise ZeroDivisionError("division by zero")
        self.field.divisors.append(self.numerator)
        return RationalFunction(self.field, self.denominator**-exponent, self.numerator**-exponent)

    def __truediv__(self, other: Any) -> Any:
        return NotImplemented if isinstance(other, np.ndarray) else self * self.field.scalar(other) ** -1

    def __rtruediv__(self, other: Any) -> Any:
        return self**-1 * other

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    def __eq__(self, other: object) -> bool:
        other = self.field.scalar(other)
        return self.numerator == other.numerator and self.denominator == other.denominator

    def to_sympy(self) -> Any:
        return self.field.to_sympy(self.numerator) / self.field.to_sympy(self.denominator)

    def __repr__(self) -> str:
        return str(self.to_sympy())


class RationalFunctions(Field):
    """The field that the names in some expressions generate. Its arrays are NumPy arrays of ``RationalFunction``.

    Each call of exp, log, sqrt or expit is one more unknown (see ``is_free``). ``divisors`` collects the polynomials
    that were divided by: a result holds wherever none of them vanishes.
    """

    def __init__(self, expressions: Iterable[Expression]) -> None:
        nodes = (node for expression in expressions for node in expression.nodes())
        self.generators = tuple(dict.fromkeys(node for node in nodes if node.kind in ("name", *FUNCTIONS)))
        self.context = fmpz_mpoly_ctx.get(("x", max(1, len(self.generators))), "degrevlex")
        self.divisors: list[Any] = []
        one = self.context.constant(1)
        self._unknowns = {
            node: RationalFunction(self, x, one) for node, x in zip(self.generators, self.context.gens(), strict=False)
        }

    @property
    def is_free(self) -> bool:
        """Whether the unknowns are names alone. If not, a zero is still a zero, but a non-zero may be one too."""
        return all(node.kind == "name" for node in self.generators)

    def scalar(self, value: Any) -> RationalFunction:
        """A rational function from an integer, a ``Fraction`` or an ``Expression``."""
        if isinstance(value, RationalFunction):
            return value
        if not isinstance(value, Expression):
            constant = self.context.constant
            return RationalFunction(self, constant(int(value.numerator)), constant(int(value.denominator)))
        if value in self._unknowns:
            return self._unknowns[value]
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

    def to_sympy(self, polynomial: Any) -> Any:
        """One of ``context``'s polynomials in SymPy, factored."""
        import sympy

        unknowns = [node.to_sympy() for node in self.generators]
        content, factors = polynomial.factor()
        expanded = [
            sympy.Add(*(int(c) * sympy.Mul(*map(pow, unknowns, map(int, powers))) for powers, c in factor.terms()))
            ** int(multiplicity)
            for factor, multiplicity in factors
        ]
        return sympy.Mul(int(content), *expanded)

    def sympy_array(self, array: Any) -> np.ndarray:
        array = self.array(array)
        entries = (entry.to_sympy() for entry in array.flat)
        return np.fromiter(entries, dtype=object, count=array.size).reshape(array.shape)
