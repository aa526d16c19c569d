"""From written entries to valid blocks: exact or floating, in range, and with rows that sum as they must."""

import math
import random
from dataclasses import replace
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.expressions import FRACTIONS, Arithmetic, Expression, total
from hmmident.algebra.floating import EPSILON
from hmmident.algebra.rational import RationalArray
from hmmident.errors import ModelError, quoted
from hmmident.models.blocks import ROW_TOTALS, Block, as_rows, decimal_fractions, from_rows
from hmmident.models.diagnosis import row_error, row_name
from hmmident.models.entries import Written
from hmmident.models.precision import (
    DOUBLE,
    SINGLE,
    Precision,
    is_long,
    precision_of_digits,
    precision_of_entries,
    rounding_of_one,
)

LARGEST_MISS = 0.02
_COMPUTED_MISS = 1e-12
"""What a few floating-point operations leave in the sum of a row that was never rounded to decimals."""

_DECIMALS = Arithmetic(
    lambda fraction: Decimal(fraction.numerator) / fraction.denominator,
    {"exp": Decimal.exp, "log": Decimal.ln, "sqrt": Decimal.sqrt, "expit": lambda x: 1 / (1 + (-x).exp())},
)
_MANY_DIGITS = Context(prec=50, Emax=9999, Emin=-9999)


class Validated(NamedTuple):
    blocks: list[Block]
    exact: bool
    precision: Precision
    """For an exact model: the rounding its decimals would have, had they been rounded."""
    notes: tuple[str, ...]


def validate(written: list[Written], exact: bool | Precision | None) -> Validated:
    """Check a model's blocks together. ``exact`` forces the arithmetic; a ``Precision`` forces floats known so well."""
    floats = [_floats(item) for item in written]
    misses = [_check(item, block) for item, block in zip(written, floats, strict=True)]
    wholes = [np.floor(np.abs(block.numbers).max()) for block in floats]
    decimals = np.concatenate([wholes, *(item.decimals.ravel() for item in written if item.decimals is not None)])
    native = Precision(max(item.epsilon for item in written))
    largest_miss = max(float(miss.max(initial=0)) for miss in misses)
    typed = native == DOUBLE and largest_miss <= _COMPUTED_MISS and all(map(_looks_typed, written))
    notes = tuple(
        f"{block.name} was rescaled: its rounded rows missed their sum by up to {miss.max():.2g}."
        for block, miss in zip(floats, misses, strict=True)
        if miss.max(initial=0) > _COMPUTED_MISS
    )
    if exact is True or (exact is None and typed):
        blocks = [_exact(item) for item in written]
        balanced = [_balanced(block) for block in blocks]
        if exact or all(old is new for old, new in zip(blocks, balanced, strict=True)):
            rounding = precision_of_entries(decimals) if (decimals != np.round(decimals)).any() else Precision()
            return Validated([_closed(block) for block in balanced], True, rounding, notes)
    if not isinstance(exact, Precision):
        exact = native if typed or native != DOUBLE else precision_of_entries(decimals)
    # Rows that miss by more than the longest entries explain were rounded more coarsely than those.
    explained = max(float(exact.error(as_rows(block.numbers)).sum(axis=1).max()) for block in floats)
    precision = exact.coarser(Precision(largest_miss)) if largest_miss > max(explained, 64 * EPSILON) else exact
    return Validated([_closed(_balanced(block)) for block in floats], False, precision, notes)


def _floats(item: Written) -> Block:
    numbers = np.zeros(item.shape) if item.fractions is None else item.fractions.floats()
    numbers = np.asarray(numbers if item.decimals is None else numbers + item.decimals)
    return Block(item.name, item.kind, numbers, item.expressions, tuple(item.stars))


def _exact(item: Written) -> Block:
    parts = [item.fractions, None if item.decimals is None else decimal_fractions(item.decimals)]
    first, *rest = (part for part in parts if part is not None)
    return Block(item.name, item.kind, sum(rest, first), item.expressions, tuple(item.stars))


def _looks_typed(item: Written) -> bool:
    if item.decimals is None or item.irrational:
        return not item.irrational
    rows = as_rows(item.decimals)
    allowed = 1 if item.kind in ROW_TOTALS else 0
    return all(is_long(part).sum(axis=1).max() <= allowed for part in (rows[:1], rows))


def _plain_rows(block: Block) -> np.ndarray:
    """The rows of numbers alone that have a sum to meet."""
    if block.kind not in ROW_TOTALS:
        return np.zeros(0, dtype=int)
    if block.is_numeric:
        return np.arange(len(as_rows(block.numbers)))
    plain = np.ones(block.rows.size, dtype=bool)
    plain[[*block.written, *block.stars]] = False
    return np.flatnonzero(plain[block.rows].all(axis=1))


def _check(item: Written, block: Block) -> np.ndarray:
    """Refuse what no rounding explains. Returns how far, relatively, each row of numbers is from its sum."""
    check_range(block)
    plain = _plain_rows(block)
    if not len(plain):
        return np.zeros(0)
    rows = as_rows(block.numbers)[plain]
    scales = np.maximum(rows.clip(0).sum(axis=1), 1e-300) if block.kind == "rates" else np.ones(len(plain))
    misses = np.abs(rows.sum(axis=1) - ROW_TOTALS[block.kind])
    decimals = np.zeros(rows.shape) if item.decimals is None else as_rows(item.decimals)[plain]
    for k in np.flatnonzero(misses > _COMPUTED_MISS * scales).tolist():
        if misses[k] > min(_rounding(decimals[k], rows[k], item.epsilon), LARGEST_MISS * scales[k]) * (1 + 1e-9):
            raise row_error(block, int(plain[k]))
    if item.fractions is not None and len(unrounded := plain[~decimals.any(axis=1)]):
        sums = as_rows(item.fractions)[unrounded].sum(axis=1)
        if len(wrong := np.flatnonzero(sums != ROW_TOTALS[block.kind])):
            raise row_error(block, int(unrounded[wrong[0]]), sums[wrong[0]].item())
    return misses / scales


def _rounding(decimals: np.ndarray, row: np.ndarray, epsilon: float) -> float:
    """How far the digits or the type of a row's decimals can move its sum."""
    digits = precision_of_digits(decimals)
    native = max(SINGLE.relative if digits == SINGLE else 0, epsilon) * (4 + math.sqrt(len(decimals)))
    return float(digits.error(decimals).sum() + native * np.abs(decimals).sum()) + rounding_of_one(row, decimals)


def check_range(block: Block) -> None:
    """Refuse a number that its place in the model does not allow."""
    numbers = block.numbers
    signs = numbers.numerators if isinstance(numbers, RationalArray) else numbers
    if block.kind == "covariance":
        return _check_covariance(block)
    if block.kind == "real" or (block.kind != "unit" and np.all(signs > 0)):
        return None
    bad, demand = np.array(signs < 0), "cannot be negative"
    if block.kind == "rates":
        np.fill_diagonal(bad, False)
    elif block.kind == "unit":
        bad, demand = bad | (np.asarray(numbers, dtype=float) > 1), "must lie between 0 and 1"
    elif block.kind == "positive":
        bad, demand = np.array(signs <= 0) & block.is_numeric, "must be positive"
    if bad.any():
        place = int(bad.argmax())
        raise row_error(block, int(np.argwhere(block.rows == place)[0, 0]), place=place, demand=demand)
    return None


def _check_covariance(block: Block) -> None:
    numbers, size = np.asarray(block.numbers, dtype=float), block.shape[0]
    mirror = {place: place % size * size + place // size for place in (*block.written, *block.stars)}
    scales = np.outer(*[np.sqrt(np.abs(numbers.diagonal()))] * 2)
    if (
        (np.abs(numbers - numbers.T) > 1e-6 * scales).any()
        or set(block.stars) != {mirror[place] for place in block.stars}
        or any(entry != block.written.get(mirror[place]) for place, entry in block.written.items())
    ):
        raise ModelError(f"{block.name} must be symmetric.")
    if block.is_numeric and (numbers.diagonal().min() <= 0 or np.linalg.eigvalsh(numbers / scales)[0] <= 0):
        raise ModelError(f"{block.name} must be positive definite.")


def _balanced(block: Block) -> Block:
    """The block with its rows of numbers brought to their sum; the same object if they are there."""
    if block.kind == "covariance" and np.any(block.numbers != block.numbers.T):
        return replace(block, numbers=(block.numbers + block.numbers.T) / 2)
    if not len(plain := _plain_rows(block)):
        return block
    rows = as_rows(block.numbers)
    sums = rows[plain].sum(axis=1)
    if isinstance(rows, RationalArray):
        off = sums != ROW_TOTALS[block.kind]
    else:
        off = np.abs(sums - ROW_TOTALS[block.kind]) > 8 * EPSILON * np.abs(rows[plain]).sum(axis=1)
    if not off.any():
        return block
    rows, plain, sums = rows.copy(), plain[off], sums[off]
    if block.kind == "rates":
        rows[plain, plain] = rows[plain, plain] - sums
    else:
        rows[plain] = rows[plain] / sums[:, None]
    return replace(block, numbers=from_rows(rows, block.shape))


def _closed(block: Block) -> Block:
    """The block once its rows with names and stars are known to meet their sum for all values."""
    if block.is_numeric or block.kind not in ROW_TOTALS:
        return block
    written, stars, numbers = dict(block.written), set(block.stars), block.numbers.ravel().copy()
    for row in np.delete(np.arange(len(block.rows)), _plain_rows(block)).tolist():
        places = block.rows[row].tolist()
        if (remainder := block.remainders.get(row)) is None:
            _close_row(block, row, written)
        elif remainder not in stars:
            raise ModelError(f"{row_name(block, row)} has a *, so its diagonal entry must be * too.")
        elif not any(place in written for place in places):
            left = ROW_TOTALS[block.kind] - block.rational.ravel()[places].sum().item()
            if block.kind == "probabilities" and left < -_COMPUTED_MISS:
                raise ModelError(f"The numbers in {row_name(block, row)} sum to {float(1 - left):.6g}, more than 1.")
            if len(stars.intersection(places)) == 1 or (block.kind == "probabilities" and left <= 0):
                numbers[remainder] = max(left, 0) if block.kind == "probabilities" else left
                stars.difference_update(places)
    return Block(block.name, block.kind, numbers.reshape(block.shape), written, tuple(sorted(stars)))


def _close_row(block: Block, row: int, written: dict[int, Expression]) -> None:
    places = [place for place in block.rows[row].tolist() if place in written]
    fixed = sum(filter(None, block.rational.ravel()[block.rows[row]].tolist()), Fraction())
    row_sum = total([written[place] for place in places]) + fixed
    misses = [value - ROW_TOTALS[block.kind] for value in _samples(row_sum)]
    rounded = not isinstance(block.numbers, RationalArray)
    if row_sum.is_rational and len(set(misses)) == 1 and abs(misses[0]) <= _COMPUTED_MISS * rounded:
        written[places[-1]] -= misses[0]
    elif row_sum.is_rational or not misses or max(map(abs, misses)) > 1e-9:
        raise ModelError(
            f"{row_name(block, row)} sums to {quoted(row_sum)}, which is not {ROW_TOTALS[block.kind]} for all values "
            "of its parameters. Write one entry as *, and it takes the remainder."
        )
    elif max(map(abs, misses)) > 1e-40:
        # Exact ranks would see a miss of one rounding as a way to learn the row's parameters.
        written[places[-1]] = ROW_TOTALS[block.kind] - total([written[place] for place in places[:-1]]) - fixed


def _samples(expression: Expression) -> list[Any]:
    """Values at a few arbitrary points where the expression is defined."""
    rng, names, values = random.Random(0), expression.names, []
    arithmetic = FRACTIONS if expression.is_rational else _DECIMALS
    for scale in (1, 1, 1 / 16, 1 / 256, 4, 32) * 4:
        try:
            with localcontext(_MANY_DIGITS):
                point = {key: arithmetic.number(Fraction(rng.random() * scale)) for key in names}
                values.append(Fraction(expression.evaluate(point, arithmetic)))
        except (ArithmeticError, ValueError):
            continue
        if len(values) == 2:
            break
    return values
