"""Users' text and SymPy objects to ``Expression``s, through a grammar: nothing is evaluated as Python."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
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

_TOKEN = re.compile(rf"\s*(?:(?P<number>{DECIMAL})|(?P<name>{NAME})|(?P<other>\*\*|.)|(?P<end>$))", re.DOTALL)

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


class _Parser:
    """Recursive descent, with a method for each rule of the grammar:

    sum    = term (("+" | "-") term)*
    term   = signed (("*" | "/") signed)*
    signed = ("+" | "-")* atom [("^" | "**") signed]
    atom   = NUMBER | NAME | NAME "(" sum ")" | "(" sum ")"
    """

    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.finditer(text)
        self._next = next(self._tokens)

    def _take(self, kind: str, *texts: str) -> str | None:
        """The next token, if it is of this kind and, where ``texts`` are given, one of them."""
        found = self._next[kind]
        if found is None or (texts and found not in texts):
            return None
        self._next = next(self._tokens)
        return found

    def _unexpected(self) -> ModelError:
        rest = self._next.string[self._next.start() :].lstrip()
        return ModelError(f"{quoted(rest, 12)} is unexpected" if rest else "it ends too early")

    def whole(self) -> Expression:
        expression = self._sum()
        if self._next["end"] is None:
            raise self._unexpected()
        return expression

    def _sum(self) -> Expression:
        terms = [self._term()]
        while sign := self._take("other", "+", "-"):
            terms.append(self._term() if sign == "+" else -self._term())
        _check_digits(terms)
        return total(terms) if len(terms) > 1 else terms[0]

    def _term(self) -> Expression:
        factors = [self._signed()]
        while sign := self._take("other", "*", "/"):
            factors.append(self._signed() if sign == "*" else self._signed() ** -1)
        return _product(factors) if len(factors) > 1 else factors[0]

    def _signed(self) -> Expression:
        negative = False
        while sign := self._take("other", "+", "-"):
            negative ^= sign == "-"
        value = self._atom()
        if self._take("other", "^", "**"):
            value = _power(value, self._signed())
        return -value if negative else value

    def _atom(self) -> Expression:
        if digits := self._take("number"):
            return number(decimal_fraction(digits))
        word = self._take("name")
        if not self._take("other", "("):
            if word is None:
                raise self._unexpected()
            return name(word.replace(" ", ""))
        inner = self._sum()
        if not self._take("other", ")"):
            raise self._unexpected()
        return inner if word is None else _call(word, inner)


def _call(word: str, argument: Expression) -> Expression:
    if (function := word.lower()) not in FUNCTIONS:
        hint = suggestion(function, FUNCTIONS) or " To multiply, write *."
        raise ModelError(f"{quoted(word)} is not one of the functions {', '.join(FUNCTIONS)}.{hint[:-1]}")
    return call(function, argument)


@lru_cache(maxsize=4096)
def _from_text(text: str) -> Expression:
    if len(text) > MAX_CHARACTERS:
        raise ModelError(f"it is longer than {MAX_CHARACTERS:,} characters")
    if re.fullmatch(NAME, text):
        return name(text.replace(" ", ""))
    if max(accumulate((c == "(") - (c == ")") for c in text), default=0) > MAX_DEPTH:
        raise ModelError(f"it is nested more than {MAX_DEPTH} deep")
    return _checked(_Parser(text.translate(_TYPESET)).whole())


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
