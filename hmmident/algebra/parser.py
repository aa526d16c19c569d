"""Users' text and SymPy objects to ``Expression``s, through a grammar: nothing is evaluated as Python."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

from hmmident.algebra.expressions import FUNCTIONS, Expression, call, name, number, product, total
from hmmident.errors import ModelError, quoted, suggestion

MAX_CHARACTERS = 100_000
MAX_DEPTH = 50
MAX_DEGREE = 1000
MAX_DIGITS = 4000

NAME = r"[^\W\d]\w*(?:\[\d+(?:, ?\d+)*\]|\.[^\W\d]\w*)*"
DECIMAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

_GRAMMAR = rf"""
?start: sum
?sum: term (PLUS term)*
?term: signed (TIMES signed)*
?signed: power | PLUS signed -> sign
?power: atom | atom ("^" | "**") signed -> power
?atom: NUMBER -> number | NAME -> name | NAME "(" sum ")" -> call | "(" sum ")"
PLUS: /[-+]/
TIMES: /\*(?!\*)|\//
NAME: /{NAME}/
NUMBER: /{DECIMAL}/
%ignore /\s+/
"""

_TYPESET = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "*", "·": "*"})


def decimal_fraction(text: str) -> Fraction:
    """The exact value of a decimal, refusing exponents that would take long to expand."""
    exponent = text.lower().partition("e")[2]
    if len(text) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_DIGITS:
        raise ModelError(f"a number has more than {MAX_DIGITS:,} digits")
    return Fraction(text)


def _checked(expression: Expression) -> Expression:
    def depth(node: Any) -> int:
        return 1 + max(map(depth, node.arguments)) if isinstance(node, Expression) else 0

    if depth(expression) > MAX_DEPTH:
        raise ModelError(f"it is nested more than {MAX_DEPTH} deep")
    if _weight(expression) > MAX_DEGREE:
        raise ModelError(f"its degree is above {MAX_DEGREE:,}")
    _check_digits([expression])
    return expression


def _check_digits(parts: Sequence[Expression], exponent: int = 1) -> None:
    """Refuse, before it is worked out, a sum, product or power whose numbers would grow too long."""
    if sum(map(_bits, parts)) * abs(exponent) > 40 * MAX_DIGITS:
        raise ModelError(f"a number has more than {MAX_DIGITS:,} digits")


def _bits(node: Expression) -> int:
    if node.kind == "number":
        return max(abs(node.arguments[0].numerator), node.arguments[0].denominator).bit_length() - 1
    if node.kind in ("name", "power"):
        return 0 if node.kind == "name" else _bits(node.arguments[0]) * abs(node.arguments[1])
    return sum(map(_bits, node.arguments))


def _weight(node: Expression) -> int:
    """The degree, were every function the identity and every quotient a product."""
    if node.kind == "number":
        if _bits(node) > 3.32 * MAX_DIGITS:
            raise ModelError(f"a number has more than {MAX_DIGITS:,} digits")
        return 0
    if node.kind in ("name", "power"):
        return 1 if node.kind == "name" else max(1, _weight(node.arguments[0])) * abs(node.arguments[1])
    return (sum if node.kind == "product" else max)(map(_weight, node.arguments))


def _power(base: Expression, exponent: Expression) -> Expression:
    value = exponent.constant
    if value is not None and abs(value) > MAX_DEGREE:
        raise ModelError(f"an exponent is above {MAX_DEGREE:,}")
    if value is None or value.denominator > 2:
        return _checked(call("exp", exponent * call("log", base)))
    _check_digits([base], value.numerator)
    return _checked((base if value.denominator == 1 else call("sqrt", base)) ** value.numerator)


def _product(factors: list[Expression]) -> Expression:
    _check_digits(factors)
    return product(factors)


class _Builder:
    """Lark calls the method named after each rule with the rule's children."""

    def number(self, parts: list[Any]) -> Expression:
        return number(decimal_fraction(str(parts[0])))

    def name(self, parts: list[Any]) -> Expression:
        return name(str(parts[0]).replace(" ", ""))

    def call(self, parts: list[Any]) -> Expression:
        if (function := str(parts[0]).lower()) not in FUNCTIONS:
            hint = suggestion(function, FUNCTIONS) or " To multiply, write *."
            raise ModelError(f"{quoted(parts[0])} is not one of the functions {', '.join(FUNCTIONS)}.{hint[:-1]}")
        return call(function, parts[1])

    def sign(self, parts: list[Any]) -> Expression:
        return -parts[1] if parts[0] == "-" else parts[1]

    def power(self, parts: list[Any]) -> Expression:
        return _power(*parts)

    def sum(self, parts: list[Any]) -> Expression:
        _check_digits(parts[::2])
        return total([parts[0], *map(self.sign, zip(parts[1::2], parts[2::2], strict=True))])  # type: ignore[arg-type]

    def term(self, parts: list[Any]) -> Expression:
        pairs = zip(parts[1::2], parts[2::2], strict=True)
        return _product([parts[0], *(factor if sign == "*" else factor**-1 for sign, factor in pairs)])


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


@lru_cache(maxsize=4096)
def _from_text(text: str) -> Expression:
    if len(text) > MAX_CHARACTERS:
        raise ModelError(f"it is longer than {MAX_CHARACTERS:,} characters")
    if re.fullmatch(NAME, text):
        return name(text.replace(" ", ""))
    if max(accumulate((c == "(") - (c == ")") for c in text), default=0) > MAX_DEPTH:
        raise ModelError(f"it is nested more than {MAX_DEPTH} deep")
    from lark import UnexpectedInput

    try:
        return _checked(_parser().parse(text.translate(_TYPESET)))
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", None) == "$END":
            raise ModelError("it ends too early") from None
        raise ModelError(f"{quoted(text[error.pos_in_stream :], 12)} is unexpected") from None


def _from_sympy(node: Any) -> Expression:
    if node.is_Symbol:
        if not re.fullmatch(NAME, node.name):
            raise ModelError(f"the name {quoted(node.name)} is not made of letters, digits and underscores")
        return name(node.name.replace(" ", ""))
    if node.is_Rational or (node.is_Float and math.isfinite(node)):
        return number(Fraction(node.p, node.q) if node.is_Rational else decimal_fraction(repr(float(node))))
    parts, kind = [_from_sympy(argument) for argument in node.args], type(node).__name__
    if kind in ("Add", "Mul"):
        return total(parts) if kind == "Add" else _product(parts)
    if kind in ("exp", "log", "Exp1"):
        return call("exp", number(1)) if kind == "Exp1" else call(kind, parts[0])
    if kind == "Pow":
        return _power(*parts)
    raise ModelError(f"{kind} is not arithmetic or one of the functions {', '.join(FUNCTIONS)}")


def parse(source: Any) -> Expression:
    """Read text such as ``"1 - lambda^2"``, or a SymPy expression. Decimals in it are exact.

    >>> parse("1 - lambda^2").evaluate({"lambda": Fraction(1, 2)})
    Fraction(3, 4)
    """
    if isinstance(source, Expression):
        return source
    try:
        if isinstance(source, str):
            return _from_text(source.strip())
        if hasattr(source, "is_Symbol"):
            return _checked(_from_sympy(source))
        raise ModelError("it is not a number, text or a SymPy expression")
    except (ModelError, ZeroDivisionError, RecursionError) as error:
        causes = {ZeroDivisionError: "it divides by zero", RecursionError: f"it is nested more than {MAX_DEPTH} deep"}
        cause = causes.get(type(error), str(error))
        raise ModelError(f"{quoted(source)} cannot be read as an expression: {cause}.") from None
