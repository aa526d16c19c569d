"""From residues back to rationals: Chinese remainders and rational reconstruction."""

import math
from collections.abc import Hashable
from fractions import Fraction

import numpy as np

from hmmident.algebra.modular import ModularArray
from hmmident.algebra.rational import QQ, RationalArray

_SLACK_BITS = 10
"""Room left unused in the modulus, so that most residues of too large a fraction fail at once."""


def reconstruct(residues: np.ndarray, modulus: int) -> RationalArray | None:
    """The small fractions that have these residues, if every residue has one.

    >>> reconstruct(np.array([pow(3, -1, 2**31 - 1) * 2 % (2**31 - 1)]), 2**31 - 1).tolist()
    [Fraction(2, 3)]
    """
    distinct, places = np.unique(residues, return_inverse=True)
    bound, shared, fractions = math.isqrt(modulus >> _SLACK_BITS), 1, []
    for residue in distinct.tolist():
        # Entries of one solution tend to share a denominator, and trying it costs no Euclidean algorithm.
        numerator = (residue * shared + bound) % modulus - bound
        if numerator > bound:
            (before, numerator), (earlier, denominator) = (modulus, residue), (0, 1)
            while numerator > bound:
                step, rest = divmod(before, numerator)
                before, numerator, earlier, denominator = numerator, rest, denominator, earlier - step * denominator
            if abs(denominator) > bound:
                return None
            shared = denominator
        fractions.append(Fraction(numerator, shared))
    return QQ.array(fractions)[places.ravel()].reshape(residues.shape)


class Lift:
    """Collects one rational array's residues modulo more and more primes. Its guesses are for the caller to check."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[np.ndarray, int, int]] = {}

    def add(self, image: ModularArray, shape: Hashable = None) -> RationalArray | None:
        """Take in one more image and return a guess, if there is a new one.

        ``shape`` tells apart images that cannot belong together, such as echelon forms with other pivots.
        """
        prime, residues, modulus, primes = image.field.prime, image.residues, image.field.prime, 1
        if shape in self._known:
            earlier, modulus, primes = self._known[shape]
            if modulus % prime == 0:
                return None
            step = (image - (earlier % prime).astype(np.int64)) / modulus
            residues, modulus, primes = earlier + step.residues.astype(object) * modulus, modulus * prime, primes + 1
        self._known[shape] = residues, modulus, primes
        # Reconstruction is quadratic in the modulus's length, so it is tried at geometrically spaced counts.
        return reconstruct(residues, modulus) if primes % (1 << max(0, primes.bit_length() - 3)) == 0 else None
