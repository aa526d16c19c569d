"""Nested lists and arrays, as users write them, sorted into fractions, decimals, expressions and stars."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np

from hmmident.algebra.expressions import FLOATS, Expression
from hmmident.algebra.floating import EPSILON
from hmmident.algebra.integers import compact
from hmmident.algebra.parser import DECIMAL, decimal_fraction, parse
from hmmident.algebra.rational import QQ, RationalArray, reduced_fractions
from hmmident.errors import ModelError, quoted
from hmmident.models.blocks import Kind, entry_name

MAX_ENTRIES = 30_000_000

_RATIO = re.compile(r"([+-]?[0-9]{1,4000}) ?(?:/ ?([1-9][0-9]{0,3999}))?")
_DECIMAL = re.compile(rf"([+-]?{DECIMAL}) ?(%?)")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)? ?%?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_NOT_NUMBERS = {"nan", "na", "n/a", "inf", "infinity", "null", "none"}
_SHAPES = ("one entry", "a list of entries", "a list of rows", "a list of matrices, one for each symbol")


@dataclass
class Written:
    """A block before validation. Each entry stands in one of the four collections, and is zero in the arrays."""

    name: str
    kind: Kind
    shape: tuple[int, ...]
    fractions: RationalArray | None = None
    decimals: np.ndarray | None = None
    expressions: dict[int, Expression] = field(default_factory=dict)
    stars: list[int] = field(default_factory=list)
    epsilon: float = EPSILON
    """The precision of the floating type that the decimals came in."""
    irrational: bool = False
    """Whether a decimal stands for a constant such as exp(-1), and so is rounded."""


class _Irrational(float):
    """The value of a constant that is written with a function."""


def read(name: str, kind: Kind, data: Any, dimensions: int, *, transpose: bool = False, exact: bool = False) -> Written:
    """Sort the entries of ``data``. ``transpose`` swaps the last two axes; ``exact`` keeps all digits of long text."""
    if not isinstance(data, RationalArray):
        data = _as_array(name, data, dimensions)
    if data.ndim == dimensions + 1 == 2 and 1 in data.shape:
        data = data.ravel()
    if data.ndim != dimensions or not data.size:
        raise ModelError(f"{name} must be {_SHAPES[dimensions]}; its shape is {data.shape}.")
    data = data.swapaxes(-1, -2) if transpose else data
    written = Written(name, kind, data.shape)
    if isinstance(data, RationalArray) or data.dtype.kind in "ib":
        written.fractions = QQ.array(data).copy()
    elif data.dtype.kind == "f":
        written.decimals = np.array(data, dtype=float, order="C")
        written.epsilon = max(EPSILON, float(np.finfo(data.dtype).eps))
    else:
        _sort_objects(written, data.ravel().tolist(), exact)
    if written.decimals is not None and not (sound := np.abs(written.decimals) < 1e300).all():
        place = int(sound.argmin())
        value = written.decimals.flat[place]
        hint = " If the entries are logarithms, exponentiate them." if value == -math.inf else ""
        raise ModelError(f"{entry_name(name, written.shape, place)} is {value}, not a finite number.{hint}")
    return written


def is_listed(data: Any) -> bool:
    return isinstance(data, list | tuple | range) or len(getattr(data, "shape", ())) > 0


def _as_array(name: str, data: Any, dimensions: int) -> np.ndarray:
    if hasattr(data, "shape") and not isinstance(data, np.generic):
        check_size(name, math.prod(data.shape))
        return np.asarray(data.toarray() if hasattr(data, "toarray") else data)
    level: list[Any] = [data]
    shape: list[int] = []
    while len(shape) <= dimensions and level and is_listed(level[0]):
        sizes = [len(item) if is_listed(item) else None for item in level]
        if (odd := next((k for k, size in enumerate(sizes) if size != sizes[0]), None)) is not None:
            first, other = (entry_name(name, tuple(shape), place) for place in (0, odd))
            found = "is not a list" if sizes[odd] is None else f"has {sizes[odd]}"
            raise ModelError(f"{first} has {sizes[0]} entries, but {other} {found}.")
        shape.append(len(level[0]))
        check_size(name, math.prod(shape))
        level = list(chain.from_iterable(np.asarray(item) if hasattr(item, "shape") else item for item in level))
    return np.fromiter(level, dtype=object, count=len(level)).reshape(shape)


def check_size(name: str, entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise ModelError(f"{name} has {entries:,} entries; the limit is {MAX_ENTRIES:,}.")


def _sort_objects(written: Written, items: list[Any], exact: bool) -> None:
    types = set(map(type, items))
    written.epsilon = max([EPSILON, *(float(np.finfo(t).eps) for t in types if issubclass(t, np.floating))])
    if types <= {int, Fraction}:
        written.fractions = QQ.array(items).reshape(written.shape)
    elif types <= {int, float, np.float64} and (int not in types or max(map(abs, items)) < 2**53):
        written.decimals = np.array(items, dtype=float).reshape(written.shape)
    else:
        _sort_one_by_one(written, items, exact)
    if written.fractions is not None and written.fractions.numerators.dtype == object:
        numerators, denominators = written.fractions.parts
        if np.any(np.abs(numerators) >= denominators.astype(object) * 10**300):
            raise ModelError(f"{written.name} has an entry above 1e300.")


def _sort_one_by_one(written: Written, items: list[Any], exact: bool) -> None:
    numerators, denominators, decimals = [0] * len(items), [1] * len(items), np.zeros(len(items))
    for place, item in enumerate(items):
        try:
            entry = _entry(item, exact)
        except ModelError as error:
            raise ModelError(f"{entry_name(written.name, written.shape, place)}: {error}") from None
        if isinstance(entry, tuple):
            numerators[place], denominators[place] = entry
        elif isinstance(entry, float):
            decimals[place] = entry
            written.irrational |= isinstance(entry, _Irrational)
        elif entry is None:
            written.stars.append(place)
        else:
            written.expressions[place] = entry
    written.fractions = reduced_fractions(compact(numerators), compact(denominators)).reshape(written.shape)
    written.decimals = decimals.reshape(written.shape) if decimals.any() else None


def _entry(item: Any, exact: bool) -> tuple[int, int] | float | Expression | None:
    """A fraction, a decimal, an expression, or ``None`` for a star."""
    if isinstance(item, str | Decimal):
        text = str(item).strip()
        if ratio := _RATIO.fullmatch(text):
            return int(ratio[1]), int(ratio[2] or 1)
        return None if text == "*" else _from_text(text, exact)
    if isinstance(item, float | np.floating) or getattr(item, "is_Float", False):
        return float(item)
    if hasattr(item, "denominator") and not isinstance(item, bool | np.timedelta64) and not callable(item.denominator):
        return int(item.numerator), int(item.denominator)
    return _from_expression(parse(item))


def _from_text(text: str, exact: bool) -> tuple[int, int] | float | Expression:
    if _THOUSANDS.fullmatch(text):
        raise ModelError(
            f"{quoted(text)} could be {text.replace(',', '.')} or {text.replace(',', '')}. Write one of those."
        )
    if not text or text.lower().lstrip("+-") in _NOT_NUMBERS:
        raise ModelError(f"{quoted(text)} is not a number. Write 0 for zero, or * for an unknown.")
    decimal = _DECIMAL.fullmatch(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    if not decimal:
        return _from_expression(parse(text))
    if not decimal[2] and (not exact or len(text) < 16):
        return float(decimal[1])
    value = decimal_fraction(decimal[1]) / (100 if decimal[2] else 1)
    return value.as_integer_ratio() if exact or abs(value) > 1e300 else float(value)


def _from_expression(expression: Expression) -> tuple[int, int] | float | Expression:
    if expression.constant is not None:
        return expression.constant.as_integer_ratio()
    if expression.names:
        return expression
    try:
        return _Irrational(expression.evaluate({}, FLOATS))
    except (ArithmeticError, ValueError):
        raise ModelError(f"{quoted(expression)} is not a finite real number.") from None
