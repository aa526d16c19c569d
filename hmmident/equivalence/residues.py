"""Exact systems modulo random primes, and the proof of what is found there."""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any, Literal, NamedTuple

import numpy as np

from hmmident.algebra import integers
from hmmident.algebra.fields import Array
from hmmident.algebra.lifting import Lift
from hmmident.algebra.modular import PRIME_BITS, PRIME_COUNT, Modular, ModularArray
from hmmident.algebra.rational import QQ, RationalArray
from hmmident.algebra.span import InvariantSpan
from hmmident.models.blocks import as_rows
from hmmident.models.system import System

FAILURE_PROBABILITY = 1e-12

Side = Literal["observable", "reachable"]


class Subspace(NamedTuple):
    """Rows that are the identity on the columns ``pivots``, and span O or R."""

    side: Side
    rows: Array
    pivots: np.ndarray


def images(systems: list[System], rng: np.random.Generator) -> Iterator[list[System]]:
    """The systems modulo one random prime after another; any parameters take random values, the same in all."""
    while True:
        field = Modular.random(rng)
        point = rng.integers(field.prime, size=len(getattr(systems[0].field, "generators", ())) or 1).tolist()
        try:
            reduced = [_image(system, field, point) for system in systems]
        except ZeroDivisionError:
            continue
        yield reduced


def _image(system: System, field: Modular, point: list[int]) -> System:
    def residues(array: Any) -> Any:
        if array is None or isinstance(array, RationalArray):
            return array if array is None else field.array(array)
        if array.dtype == float:
            mantissas, exponents = np.frexp(array)
            distinct, places = np.unique(exponents, return_inverse=True)
            powers = np.array([pow(2, int(exponent) - 53, field.prime) for exponent in distinct])
            return field.array(np.ldexp(mantissas, 53).astype(np.int64)) * powers[places].reshape(array.shape)
        pairs = [[int(part(*point)) % field.prime for part in (x.numerator, x.denominator)] for x in array.flat]
        above, below = (ModularArray(part.reshape(array.shape), field) for part in np.array(pairs).T)
        return above / below

    return System(field, *map(residues, (system.initial, system.matrices, system.emission, system.final)))


def chance_of_bad_prime(systems: list[System], length: int) -> float:
    """A bound on the chance that one draw of ``images`` lowers any rank among words of at most ``length`` letters.

    Each of the ranks is witnessed by a minor, which Hadamard's bound limits in bits and in degree.
    """
    arrays = [a for system in systems for a in (system.initial, system.matrices, system.emission) if a is not None]
    bits = degree = 0.0
    for array in arrays:
        if isinstance(array, RationalArray):
            multiples = integers.row_multiples(as_rows(array).denominators).ravel().tolist()
            bits += sum(multiple.bit_length() + 1 for multiple in multiples)
            continue
        for part in (p for x in array.flat for p in (x.numerator, x.denominator) if not p.is_zero()):
            bits += int(sum(map(abs, part.coeffs()))).bit_length()
            degree += int(part.total_degree())
    size = sum(system.size for system in systems)
    factors = 3 * (length + 1) * size * (length + 2)
    return min(
        0.5, factors * ((bits + math.log2(size)) / (PRIME_BITS - 1) / PRIME_COUNT + degree / 2 ** (PRIME_BITS - 1))
    )


def span_of(system: System, side: Side) -> InvariantSpan:
    return system.observable() if side == "observable" else system.reachable()


def contains(space: Subspace, rows: Array, field: Any) -> bool:
    free = np.delete(np.arange(rows.shape[1]), space.pivots)
    return bool(np.all(rows[:, free] == rows[:, space.pivots] @ space.rows[:, free]))


def is_invariant(system: System, space: Subspace) -> bool:
    """Whether the subspace holds the final column, or the start, and is mapped into itself by every letter."""
    observable = space.side == "observable"
    act, batch = system.backward if observable else system.forward, max(1, (1 << 21) // space.rows.size)
    moved = (act(space.rows, slice(first, first + batch)) for first in range(0, system.letters, batch))
    if not all(contains(space, rows.reshape(-1, system.size), system.field) for rows in moved):
        return False
    return contains(space, (system.final if observable else system.start)[None], system.field)


def proved_spans(system: System, sides: tuple[Side, ...], rng: np.random.Generator) -> Iterator[Subspace]:
    """O and R over the system's own field, each as soon as it is proved.

    A dimension modulo a prime is a lower bound, so a lifted subspace that passes ``is_invariant`` is the span itself.
    One side may need many primes where the other needs one, so the sides take turns.
    """
    lifts = {side: Lift() for side in sides}
    for side, (image,) in zip(cycle(sides), images([system], rng), strict=False):
        if side not in lifts:
            continue
        try:
            echelon = span_of(image, side).complete().echelon
        except ZeroDivisionError:
            continue
        rows, pivots = echelon.rref()
        guess = lifts[side].add(rows, pivots.tobytes()) if len(echelon.free) else QQ.eye(system.size)
        space = None if guess is None else Subspace(side, system.field.array(guess), pivots)
        if space is not None and len(echelon.free) and not is_invariant(system, space):
            space = None
        if space is None and system.field is not QQ:
            space = Subspace(side, *span_of(system, side).complete().echelon.rref())
        if space is not None:
            del lifts[side]
            yield space
            if not lifts:
                return
