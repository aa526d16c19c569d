"""The values and bounds of named parameters: reading them, and putting values in the place of names."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from hmmident.algebra.expressions import FLOATS, Expression, number
from hmmident.algebra.fields import Field
from hmmident.algebra.floating import RR
from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError, quoted, suggestion
from hmmident.models.blocks import Block
from hmmident.models.entries import Written, is_listed, read
from hmmident.models.precision import DOUBLE, Precision
from hmmident.models.validation import check_range, validate

Value = Fraction | float


def substituted(block: Block, values: dict[str, Fraction]) -> dict[int, Value | Expression]:
    entries: dict[int, Any] = {}
    longest = max((values[key].denominator.bit_length() for key in block.parameters if key in values), default=0)
    for place, entry in block.expressions.items():
        if longest > 1100 and longest * entry.degree > 10**6:
            raise ModelError(f"{block.entry_name(place)} would have too many digits. Give shorter values.")
        try:
            names = entry.names
            if any(key not in values for key in names):
                entry = entry.substitute({key: number(values[key]) for key in names if key in values})
                entries[place] = entry if entry.constant is None else entry.constant
            elif entry.is_rational:
                entries[place] = entry.evaluate(values)
            else:
                entries[place] = entry.evaluate({key: float(values[key]) for key in names}, FLOATS)
            if not isinstance(value := entries[place], Expression) and not abs(value) < 1e300:
                raise OverflowError
        except (ArithmeticError, ValueError):
            raise ModelError(f"{block.entry_name(place)}, {quoted(entry)}, is not a finite real number.") from None
    return entries


def filled(block: Block, entries: dict[int, Value | Expression], exact: bool, precision: Precision) -> Block:
    field: Field = QQ if exact else RR
    known = {place: entry for place, entry in entries.items() if not isinstance(entry, Expression)}
    numbers = field.array(block.numbers).ravel().copy()
    numbers[list(known)] = field.array(list(known.values()))
    if not exact and block.kind == "probabilities":
        slack = block.rows.shape[1] * max(*precision, 4 * DOUBLE.relative)
        numbers[(numbers < 0) & (numbers >= -slack)] = 0
    written = {place: entry for place, entry in entries.items() if isinstance(entry, Expression)}
    check_range(result := Block(block.name, block.kind, numbers.reshape(block.shape), written))
    return result


def read_values(values: Any, exact: bool) -> list[Written]:
    if values is not None and not isinstance(values, Mapping):
        raise ModelError("values must map the names of parameters to numbers.")
    written = [read(f"values.{key}", "real", value, 0, exact=exact) for key, value in (values or {}).items()]
    for item in written:
        if item.expressions or item.stars:
            raise ModelError(f"{quoted(item.name)} must be a number.")
    return written


def values_of(blocks: list[Block]) -> dict[str, Value]:
    return {block.name.removeprefix("values.").replace(" ", ""): block.numbers.item() for block in blocks}


def check_names(what: str, given: Mapping[str, Any], names: tuple[str, ...]) -> None:
    known = set(names)
    if (key := next((key for key in given if key not in known), None)) is not None:
        raise ModelError(f"{what} names {quoted(key)}, which is no parameter of the model.{suggestion(key, names)}")


def read_bounds(bounds: Any, names: tuple[str, ...]) -> dict[str, tuple[float, float]]:
    if bounds is not None and not isinstance(bounds, Mapping):
        raise ModelError("bounds must map the names of parameters to [lowest, highest].")
    ranges = {str(key): ends for key, ends in (bounds or {}).items()}
    check_names("bounds", ranges, names)
    for key, ends in ranges.items():
        if not is_listed(ends) or len(ends) != 2:
            raise ModelError(f"The bounds of {key} must be [lowest, highest], with null for an open end.")
        lowest, highest = (_end(key, end, sign * math.inf) for end, sign in zip(ends, (-1, 1), strict=True))
        if not lowest < highest:
            raise ModelError(f"The bounds of {key} must be [lowest, highest], but {lowest} is not below {highest}.")
        ranges[key] = lowest, highest
    return ranges


def _end(key: str, end: Any, open_end: float) -> float:
    if end is None or (isinstance(end, float) and end == open_end):
        return open_end
    return validate(read_values({key: end}, False), False).blocks[0].numbers.item()
