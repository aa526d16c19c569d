"""Exact systems modulo random primes, and the proof of what is found there."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hmmident.algebra import integers
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.lifting import Lift
from hmmident.algebra.modular import PRIME_BITS, PRIME_COUNT, Modular, ModularArray
from hmmident.algebra.rational import QQ, RationalArray
from hmmident.algebra.span import InvariantSpan
from hmmident.equivalence.systems.certificates import DirectSum, Side, Subspace, is_invariant
from hmmident.models.blocks import as_rows
from hmmident.models.system import System

FAILURE_PROBABILITY = 1e-12


def residues_of(field: Field, rng: np.random.Generator) -> Callable[[Array], ModularArray]:
    """A map from arrays over ``field`` to residues modulo one random prime.

    Floats count with their exact binary values, and parameters take random ones.
    """
    target = Modular.random(rng)
    point = rng.integers(target.prime, size=len(getattr(field, "generators", ())) or 1).tolist()

    def residues(array: Array) -> ModularArray:
        if isinstance(array, RationalArray):
            return target.array(array)
        if array.dtype == float:
            mantissas, exponents = np.frexp(array)
            distinct, places = np.unique(exponents, return_inverse=True)
            powers = np.array([pow(2, int(exponent) - 53, target.prime) for exponent in distinct])
            return target.array(np.ldexp(mantissas, 53).astype(np.int64)) * powers[places].reshape(array.shape)
        pairs = [[int(part(*point)) % target.prime for part in (x.numerator, x.denominator)] for x in array.flat]
        above, below = (target.array(part.reshape(array.shape)) for part in np.array(pairs).T)
        return above / below

    return residues


def images(systems: list[System], rng: np.random.Generator) -> Iterator[list[System]]:
    """The systems modulo one random prime after another, with the same values for their parameters."""
    while True:
        reduce = residues_of(systems[0].field, rng)
        with suppress(ZeroDivisionError):  # the prime divides a denominator
            parts = [(system.initial, system.matrices, system.emission, system.final) for system in systems]
            arrays: list[list[Any]] = [[None if part is None else reduce(part) for part in own] for own in parts]
            yield [System(own[1].field, *own) for own in arrays]


def chance_of_bad_prime(systems: list[System], length: int) -> float:
    """A bound on the chance that one draw of ``images`` lowers any rank among words of at most ``length`` letters.

    Each of the ranks is witnessed by a minor, which Hadamard's bound limits in bits and in degree.
    """
    minors = (length + 1) * sum(system.size for system in systems)
    return min(0.5, minors * chance_of_missed_word(systems, length))


def chance_of_missed_word(systems: list[System], length: int) -> float:
    """A bound on the chance that one draw of ``images`` hides the difference between the systems on one given word."""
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
    per_factor = (bits + math.log2(size)) / (PRIME_BITS - 1) / PRIME_COUNT + degree / 2 ** (PRIME_BITS - 1)
    return min(0.5, 3 * (length + 2) * per_factor)


def span_of(system: System | DirectSum, side: Side) -> InvariantSpan:
    first, act = (system.final, system.backward) if side == "observable" else (system.start, system.forward)
    return InvariantSpan(system.field, first[None], act, system.letters)


class Prover:
    """Turns spans found modulo primes into spans over the system's own field.

    A dimension modulo a prime is a lower bound, so a lifted subspace that is invariant is the span itself.
    """

    def __init__(self, system: System | DirectSum) -> None:
        self.system, self._lift = system, Lift()

    def offer(self, side: Side, span: InvariantSpan) -> Subspace | None:
        """Take in the span modulo one more prime, and return it over the field if that now succeeds."""
        field, echelon = self.system.field, span.complete().echelon
        if not len(echelon.free):
            return Subspace(side, field.eye(len(echelon)), np.arange(len(echelon)))
        rows, pivots = echelon.rref()
        if (guess := self._lift.add(rows, (side, pivots.tobytes()))) is None:
            return None
        space = Subspace(side, field.array(guess), pivots)
        return space if is_invariant(self.system, space) else None


def symbolic_span(system: System | DirectSum, side: Side) -> Subspace:
    """A span that depends on the parameters, by elimination over rational functions."""
    return Subspace(side, *span_of(system, side).complete().echelon.rref())


def proved_spans(system: System, sides: tuple[Side, ...], rng: np.random.Generator) -> Iterator[Subspace]:
    """O and R, each as soon as it is proved. One may need many primes where the other needs one, so they take turns."""
    prover, pending = Prover(system), deque(sides)
    for (image,) in images([system], rng):
        side = pending.popleft()
        space = prover.offer(side, span_of(image, side))
        if space is None and system.field is QQ:
            pending.append(side)
            continue
        yield space or symbolic_span(system, side)
        if not pending:
            return
