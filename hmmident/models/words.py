"""The probability of a word, in the model's own arithmetic."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import RR
from hmmident.algebra.products import product_of
from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError, quoted, suggestion
from hmmident.models.chain import Chain
from hmmident.models.condensing import MAX_STATES, condensed
from hmmident.models.densities import exact_mass, log_density
from hmmident.models.keys import Labels
from hmmident.models.laws import FINITE, Law, whole_number
from hmmident.models.model import public

MISSING, NEVER = -1, -2
"""Letter codes for a symbol that was not seen, and for one that the model cannot emit."""

_BLOCK = 2048

MAX_DELAY = 10**30
MAX_EXACT_DELAY = 10_000
MAX_EXACT_TRIALS = 2000
"""The masses of a larger binomial law have too many digits to be of use, and are given as floats."""


class Word(tuple[Any, ...]):
    """Symbols that a comparison returned. Either model takes them, also if it lacks one or has no labels."""

    positions: tuple[int, ...] | None = None
    times: tuple[float, ...] | None = None
    """When the symbols are seen, for models in continuous time."""


def encode(labels: Labels | None, letters: int, word: Any) -> list[int]:
    """The position of each symbol of ``word`` in an alphabet."""
    if isinstance(word, Word) and word.positions is not None:
        return [position if position < letters else NEVER for position in word.positions]
    codes = {str(label): position for position, label in enumerate(labels or range(letters))}
    if labels and not any(text.lstrip("-").isdecimal() for text in codes):
        by_position = dict(zip(range(letters), range(letters), strict=True))
    else:
        by_position = {}
    symbols = [word] if isinstance(word, str) and word in codes else _listed(word)

    def code(symbol: Any) -> int:
        if symbol is None or symbol != symbol:
            return MISSING
        is_whole = isinstance(symbol, bool | np.bool_) or (isinstance(symbol, float) and symbol.is_integer())
        text = str(int(symbol) if is_whole else symbol)
        if (found := codes.get(text, codes.get(str(symbol)))) is not None or isinstance(word, Word):
            return NEVER if found is None else found
        if isinstance(symbol, int | np.integer) and symbol in by_position:
            return int(symbol)
        raise ModelError(f"The model has no symbol {quoted(symbol)}.{suggestion(symbol, codes)}")

    is_plain = isinstance(word, str) or (isinstance(word, np.ndarray) and word.ndim == 1 and word.dtype.kind in "iuU")
    return list(map(cache(code) if is_plain else code, symbols))


def _listed(word: Any) -> list[Any]:
    if isinstance(word, np.ndarray):
        return (word[:, 0] if word.shape[1:] == (1,) else word).tolist()
    if not hasattr(word, "__iter__"):
        raise ModelError(f"A word is a sequence of symbols, not {quoted(word)}.")
    return list(word)


def _observations(chain: Chain, word: Any) -> np.ndarray:
    width = len(chain.steps[0].laws[0].coordinates)
    try:
        is_array = isinstance(word, np.ndarray) and word.dtype != object
        rows = word if is_array else [[math.nan] * width if item is None else np.ravel(item) for item in word]
        return np.array(rows, dtype=float).reshape(len(rows), width)
    except (TypeError, ValueError):
        raise ModelError(f"A word of this model is a sequence of observations of {width} numbers each.") from None


def transition_over(rates: np.ndarray, time: float) -> np.ndarray:
    """``exp(rates * time)`` by uniformization and squaring: nothing is subtracted, so small entries stay accurate."""
    speed, identity = float(-rates.diagonal().min()), np.eye(len(rates))
    if speed <= 0 or time <= 0:
        return identity
    squarings = max(0, math.ceil(math.log2(speed) + math.log2(time))) + math.ceil(math.log2(len(rates)))
    shifted, term, matrix = (rates + speed * identity).clip(0) * math.ldexp(time, -squarings), identity, identity
    for k in range(1, 20):
        term = term @ shifted / k
        matrix = matrix + term
    return float_power(matrix / matrix.sum(axis=1, keepdims=True), 1 << squarings)


def float_power(transition: np.ndarray, exponent: int, rows: np.ndarray | None = None) -> np.ndarray:
    """``rows @ transition^exponent``. Each square is rescaled, or rounding would grow with the exponent."""
    rows = np.eye(len(transition)) if rows is None else rows
    while exponent:
        rows = rows @ transition if exponent & 1 else rows
        if exponent := exponent >> 1:
            transition = transition @ transition
            transition /= transition.sum(axis=1, keepdims=True)
    return rows


def gaps(chain: Chain, times: Sequence[float] | None, length: int, delay: int = 0) -> np.ndarray:
    """For a model with rates, the time that passes before each of ``length`` observations; the start is at time 0."""
    if times is not None and not chain.continuous_time:
        raise ModelError("times go with a model that has rates.")
    try:
        spans = np.diff(np.arange(length) if times is None else np.asarray(times, dtype=float), prepend=-delay)
    except (TypeError, ValueError):
        raise ModelError("times must be a list of numbers.") from None
    if spans.shape != (length,) or not (np.isfinite(spans) & (spans >= 0)).all():
        raise ModelError(f"times must be {length} numbers, one for each observation, from 0 on and in order.")
    return spans


def _delayed(chain: Chain, field: Field, delay: int) -> Array:
    row = chain.start(field)
    if chain.stationary or chain.continuous_time or not delay:
        return row
    if not chain.time_varying and not field.exact:
        return float_power(chain.steps[0].moves(field, chain.size), delay, row)
    if delay > MAX_EXACT_DELAY:
        raise ModelError(f"An exact probability takes a delay of at most {MAX_EXACT_DELAY:,}; use log_probability.")
    moves = [step.moves(field, chain.size) for step in chain.steps[:delay]]
    for time in range(delay):
        row = row @ moves[time if chain.time_varying else 0]
    return row


def _emitted(chain: Chain, field: Field, word: Any, delay: int) -> Any:
    """For each symbol, its letter code; with laws, each state's mass (exact) or log density (floats)."""
    items: Any = _observations(chain, word) if chain.has_laws else encode(chain.symbols, len(chain.symbol_labels), word)
    if chain.length is not None and delay + len(items) > chain.length:
        raise ModelError(f"The model shows {chain.length} symbols, but the word ends at symbol {delay + len(items)}.")
    if not chain.has_laws:
        return items
    if field.exact:
        return [field.array([exact_mass(law, x) for law in chain.step(delay + t).laws]) for t, x in enumerate(items)]
    if not chain.time_varying:
        return np.array([log_density(law, items) for law in chain.steps[0].laws]).T
    return [np.array([log_density(law, x[None])[0] for law in chain.step(delay + t).laws]) for t, x in enumerate(items)]


def _factors(chain: Chain, field: Field, emitted: Any, delay: int, times: Any) -> Iterator[tuple[Array, Array]]:
    """The matrices to multiply by, as (weights of the states, then a matrix); either may be ``None``."""
    if chain.continuous_time or times is not None:
        spans = gaps(chain, times, len(emitted), delay)
    arrays = {id(b): b.array(field) for step in chain.steps for b in (step.emission, step.transition, step.joint) if b}
    by_letter = cache(lambda key, letter: arrays[key][letter])
    over: dict[float, np.ndarray] = {}
    for time, item in enumerate(emitted):
        step = chain.step(delay + time)
        moves: Array = arrays.get(id(step.transition or step.joint))
        if chain.continuous_time:
            if spans[time] not in over:
                over = {spans[time]: transition_over(moves, spans[time])}
            yield None, over[spans[time]]
            moves = None
        if step.laws:
            yield item, moves
        elif item == MISSING:
            yield None, step.moves(field, chain.size) if step.joint else moves
        elif not 0 <= item < (step.letters or 0):
            yield field.zeros(chain.size), None
        elif step.joint:
            yield None, by_letter(id(step.joint), item)
        else:
            yield arrays[id(step.emission)][:, item], moves


def _has_exact_masses(law: Law) -> bool:
    if law.parts:
        return all(map(_has_exact_masses, law.parts))
    return law.family in FINITE and law.trials <= MAX_EXACT_TRIALS


def probability(model: Chain, word: Any, delay: int, times: Sequence[float] | None) -> Any:
    chain, field = model.at(), model.field
    laws = [law for step in chain.steps for law in step.laws]
    exact_laws = not laws or (field is QQ and all(map(_has_exact_masses, laws)))
    if chain.continuous_time or not field.exact or not exact_laws:
        mantissa, scale = _scaled_probability(model, word, delay, times)
        return mantissa * math.exp(scale) if scale < 709 else math.inf
    delay = whole_number("delay", delay, 0, MAX_DELAY)
    pairs = _factors(chain, field, _emitted(chain, field, word, delay), delay, times)
    factors = [part for pair in pairs for part in pair if part is not None]
    return public(field, product_of(_delayed(chain, field, delay), factors, field.ones(chain.size)))[0]


def log_probability(model: Chain, word: Any, delay: int, times: Sequence[float] | None) -> float:
    mantissa, scale = _scaled_probability(model, word, delay, times)
    return math.log(mantissa) + scale if mantissa else -math.inf


def _scaled_probability(model: Chain, word: Any, delay: int, times: Sequence[float] | None) -> tuple[float, float]:
    """The probability as ``mantissa * exp(scale)``. The scale stays 0 unless the mantissa would underflow."""
    chain, delay = model.require_values("This probability"), whole_number("delay", delay, 0, MAX_DELAY)
    times = getattr(word, "times", None) if times is None and chain.continuous_time else times
    emitted, start = _emitted(chain, RR, word, delay), _delayed(chain, RR, delay)
    condenses = times is None and chain.size <= MAX_STATES and not (chain.time_varying or chain.continuous_time)
    cut = len(emitted) // _BLOCK * _BLOCK if condenses else 0
    factors, scale = _in_blocks(chain, np.asarray(emitted[:cut])) if cut else ([], 0.0)
    factors += _factors(chain, RR, emitted[cut:], delay, times)
    try:
        # A state that underflows may be the only one to explain a later symbol, so none may be lost.
        with np.errstate(under="raise"):
            return _rescaled_pass(start, scale, factors, chain.has_laws)
    except FloatingPointError:
        return 1.0, scale + _logarithmic_pass(start, factors, chain.has_laws)


def _in_blocks(chain: Chain, emitted: np.ndarray) -> tuple[list[tuple[Array, Array]], float]:
    """``_factors`` of a homogeneous chain, multiplied together as far as that is safe, and a logarithm taken out."""
    step, scale = chain.steps[0], 0.0
    moves, factors = step.moves(RR, chain.size), []
    if step.joint:  # the two extra rows are those of NEVER and MISSING
        table = np.concatenate([step.joint.array(RR), [0 * moves, moves]])
    elif step.emission:
        table = np.concatenate([step.emission.array(RR).T, [[0] * chain.size, [1] * chain.size]])

    def matrices_of(block: np.ndarray) -> tuple[np.ndarray, float]:
        if not step.laws:
            return table[block] if step.joint else table[block][:, :, None] * moves, 0.0
        tops = block.max(axis=1, keepdims=True)
        return np.exp(block - tops)[:, :, None] * moves, float(tops.sum())

    for block in np.split(emitted, len(emitted) // _BLOCK):
        try:
            with np.errstate(under="raise", invalid="raise"):
                matrices, shift = matrices_of(block)
        except FloatingPointError:
            factors += list(_factors(chain, RR, block, 0, None))
            continue
        matrices, taken = condensed(matrices)
        factors += [(None, matrix) for matrix in matrices]
        scale += shift + taken
    return factors, scale


def _rescaled_pass(
    row: np.ndarray, scale: float, factors: list[tuple[Array, Array]], logarithms: bool
) -> tuple[float, float]:
    for weights, matrix in factors:
        if weights is not None and logarithms:
            largest = float(weights.max(where=row > 0, initial=-np.inf))
            if largest == -math.inf:
                return 0.0, 0.0
            weights, scale = np.exp(np.minimum(weights - largest, 0)), scale + largest
        row = row if weights is None else row * weights
        row = row if matrix is None else row @ matrix
        if 0 < (mass := row.sum()) < 1e-30:
            row, scale = row / mass, scale + math.log(mass)
    return float(row.sum()), scale


@np.errstate(divide="ignore", under="ignore")
def _logarithmic_pass(start: np.ndarray, factors: list[tuple[Array, Array]], logarithms: bool) -> float:
    row = np.log(start)
    for weights, matrix in factors:
        if weights is not None:
            row = row + (weights if logarithms else np.log(weights))
        if matrix is None or (largest := row.max()) == -math.inf:
            continue
        moved = np.exp(row - largest) @ matrix
        faint = np.flatnonzero(moved < 1e-200)
        exact = np.logaddexp.reduce(row[:, None] + np.log(matrix[:, faint]), axis=0)
        row = np.log(moved) + largest
        row[faint] = exact
    return float(np.logaddexp.reduce(row))
