"""Arithmetic expressions in named parameters: evaluation in any arithmetic, derivatives, text and SymPy forms."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

FUNCTIONS = ("exp", "log", "sqrt", "expit")


class Arithmetic(NamedTuple):
    """How to make a constant from a ``Fraction`` and how to apply ``FUNCTIONS``. Operators do the rest."""

    number: Callable[[Fraction], Any]
    functions: Mapping[str, Callable[[Any], Any]] = {}


def _expit(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x >= 0 else math.exp(x) / (1 + math.exp(x))


FRACTIONS = Arithmetic(lambda fraction: fraction)
FLOATS = Arithmetic(float, {"exp": math.exp, "log": math.log, "sqrt": math.sqrt, "expit": _expit})


class Expression:
    """An immutable tree. Build one with ``parse``, or with ``number``, ``name`` and the operators.

    ``kind`` is "number" or "name" (the one argument is a ``Fraction`` or a string), "sum", "product",
    "power" (the second argument is an integer), or one of ``FUNCTIONS``.
    """

    __slots__ = ("_hash", "arguments", "kind")

    def __init__(self, kind: str, *arguments: Any) -> None:
        self.kind, self.arguments = kind, arguments
        self._hash = hash((kind, arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self.kind, *self.arguments)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and (self.kind, self.arguments) == (other.kind, other.arguments)

    def nodes(self) -> Iterable["Expression"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += [argument for argument in reversed(node.arguments) if isinstance(argument, Expression)]

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in order of first appearance."""
        return tuple(dict.fromkeys(node.arguments[0] for node in self.nodes() if node.kind == "name"))

    @property
    def constant(self) -> Fraction | None:
        return self.arguments[0] if self.kind == "number" else None

    @property
    def is_rational(self) -> bool:
        return not any(node.kind in FUNCTIONS for node in self.nodes())

    @property
    def degree(self) -> int:
        """A bound on the degrees of the numerator and the denominator, counting a function as a new name."""
        return max(self._degrees())

    def _degrees(self) -> tuple[int, int]:
        if self.kind == "power":
            (above, below), exponent = self.arguments[0]._degrees(), self.arguments[1]
            return (above * exponent, below * exponent) if exponent > 0 else (below * -exponent, above * -exponent)
        if self.kind not in ("sum", "product"):
            return int(self.kind != "number"), 0
        degrees = [argument._degrees() for argument in self.arguments]
        below = sum(b for _, b in degrees)
        return (sum(a for a, _ in degrees) if self.kind == "product" else max(a - b for a, b in degrees) + below), below

    def evaluate(self, values: Mapping[str, Any], arithmetic: Arithmetic = FRACTIONS) -> Any:
        kind, arguments = self.kind, self.arguments
        if kind == "name":
            return values[arguments[0]]
        if kind == "number":
            return arithmetic.number(arguments[0])
        if kind == "power":
            return arguments[0].evaluate(values, arithmetic) ** arguments[1]
        terms = [argument.evaluate(values, arithmetic) for argument in arguments]
        if kind in FUNCTIONS:
            return arithmetic.functions[kind](terms[0])
        return reduce(operator.add if kind == "sum" else operator.mul, terms)

    def substitute(self, values: Mapping[str, "Expression"]) -> "Expression":
        functions = {kind: (lambda argument, kind=kind: call(kind, argument)) for kind in FUNCTIONS}
        return self.evaluate({key: values.get(key) or name(key) for key in self.names}, Arithmetic(number, functions))

    def gradient(self) -> dict[str, "Expression"]:
        """The partial derivative in each name."""
        if self.kind in ("name", "number"):
            return {self.arguments[0]: ONE} if self.kind == "name" else {}
        terms: dict[str, list[Expression]] = {}
        for index, argument in enumerate(self.arguments):
            if isinstance(argument, Expression) and (inner := argument.gradient()):
                outer = self._partial(index)
                for key, derivative in inner.items():
                    term = derivative if outer is ONE else outer if derivative is ONE else outer * derivative
                    terms.setdefault(key, []).append(term)
        return {key: total(parts) if parts[1:] else parts[0] for key, parts in terms.items()}

    def _partial(self, index: int) -> "Expression":
        first = self.arguments[0]
        match self.kind:
            case "sum":
                return ONE
            case "product":
                return product(self.arguments[:index] + self.arguments[index + 1 :])
            case "power":
                return self.arguments[1] * first ** (self.arguments[1] - 1)
            case "exp":
                return self
            case "log":
                return 1 / first
            case "sqrt":
                return 1 / (2 * self)
        return self * call("expit", -first)

    def to_sympy(self) -> Any:
        if self.kind in ("sum", "product", "power"):
            import sympy

            # All terms at once: SymPy sorts a sum anew for each term that is added to it.
            parts = (part.to_sympy() if isinstance(part, Expression) else part for part in self.arguments)
            return {"sum": sympy.Add, "product": sympy.Mul, "power": sympy.Pow}[self.kind](*parts)
        return self.evaluate(sympy_symbols(self.names), sympy_arithmetic())

    def __add__(self, other: Any) -> "Expression":
        return total([self, _expression(other)])

    def __mul__(self, other: Any) -> "Expression":
        return product([self, _expression(other)])

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Expression":
        return Expression("product", MINUS_ONE, self) if self.kind == "name" else MINUS_ONE * self

    def __sub__(self, other: Any) -> "Expression":
        return self + -_expression(other)

    def __rsub__(self, other: Any) -> "Expression":
        return _expression(other) - self

    def __truediv__(self, other: Any) -> "Expression":
        return self * _expression(other) ** -1

    def __rtruediv__(self, other: Any) -> "Expression":
        return _expression(other) / self

    def __pow__(self, exponent: int) -> "Expression":
        if self.constant is not None:
            return number(self.constant**exponent)
        return ONE if exponent == 0 else self if exponent == 1 else Expression("power", self, exponent)

    def __repr__(self) -> str:
        """Text that ``parse`` reads back."""
        kind, arguments = self.kind, self.arguments
        if kind in ("name", "number"):
            return str(arguments[0])
        if kind in FUNCTIONS:
            return f"{kind}({arguments[0]})"
        if kind == "sum":
            return "+".join(map(str, arguments)).replace("+-", "-")
        if kind == "power":
            base = f"({arguments[0]})" if arguments[0].kind in ("sum", "product", "power") else str(arguments[0])
            return ("1/" if arguments[1] < 0 else "") + base + (f"^{abs(arguments[1])}" if arguments[1] != -1 else "")
        factors = [f"({factor})" if factor.kind == "sum" else str(factor) for factor in arguments]
        text = "*".join(factors).replace("*1/", "/")
        return "-" + text[3:] if text.startswith("-1*") else text


def number(value: Fraction | int) -> Expression:
    return Expression("number", Fraction(value))


def name(text: str) -> Expression:
    return Expression("name", text)


ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)


def _expression(value: Any) -> Expression:
    return value if isinstance(value, Expression) else number(value)


def _gather(kind: str, parts: Iterable[Expression], combine: Any, neutral: Expression) -> Expression:
    flat = [item for part in parts for item in (part.arguments if part.kind == kind else (part,))]
    constants = [item for item in flat if item.kind == "number"]
    if len(constants) > 1:
        constants = [number(reduce(combine, (item.arguments[0] for item in constants)))]
    if kind == "product" and constants == [ZERO]:
        return ZERO
    items = [item for item in constants if item != neutral] + [item for item in flat if item.kind != "number"]
    return Expression(kind, *items) if len(items) > 1 else items[0] if items else neutral


def total(terms: Iterable[Expression]) -> Expression:
    return _gather("sum", terms, operator.add, ZERO)


def product(factors: Iterable[Expression]) -> Expression:
    return _gather("product", factors, operator.mul, ONE)


def call(function: str, argument: Expression) -> Expression:
    """``function(argument)``, as a number where that is rational."""
    value = argument.constant
    if function == "sqrt" and value is not None and value >= 0:
        root = Fraction(math.isqrt(value.numerator), math.isqrt(value.denominator))
        if root * root == value:
            return number(root)
    known = {("exp", 0): ONE, ("log", 1): ZERO, ("expit", 0): number(Fraction(1, 2))}
    return known.get((function, value)) or Expression(function, argument)  # type: ignore[arg-type]


def sympy_symbols(names: Iterable[str]) -> dict[str, Any]:
    """The SymPy symbol of each name: a plain ``Symbol``, so that users' own symbols match."""
    import sympy

    return {key: sympy.Symbol(key) for key in names}


def sympy_arithmetic() -> Arithmetic:
    import sympy

    functions = {"exp": sympy.exp, "log": sympy.log, "sqrt": sympy.sqrt, "expit": lambda x: 1 / (1 + sympy.exp(-x))}
    return Arithmetic(lambda fraction: sympy.Rational(fraction.numerator, fraction.denominator), functions)
