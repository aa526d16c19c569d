"""The modular back end: residues modulo a prime below 2^50, multiplied through BLAS."""

from typing import Any

import numpy as np

from hmmident.algebra.fields import ExactArray, Field
from hmmident.algebra.rational import QQ

PRIME_BITS = 50
PRIME_COUNT = 1.6e13
"""A lower bound on the number of primes of ``PRIME_BITS`` bits, for failure probabilities."""

_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23)
"""Miller-Rabin with these bases is a proof below 3.8e18."""

_LIMB_BITS = 17
_LONGEST_SUM = 4096
_LONGEST_DIRECT_SUM = 128
_THIN = 4


def _is_prime(number: int) -> bool:
    if any(number % witness == 0 for witness in _WITNESSES):
        return False
    twos = ((number - 1) & (1 - number)).bit_length() - 1
    for witness in _WITNESSES:
        power = pow(witness, (number - 1) >> twos, number)
        if power != 1 and all(pow(power, 1 << k, number) != number - 1 for k in range(twos)):
            return False
    return True


class Modular(Field):
    """The integers modulo ``prime``."""

    def __init__(self, prime: int) -> None:
        self.prime = prime

    @classmethod
    def random(cls, rng: "np.random.Generator") -> "Modular":
        """The field of a uniformly drawn prime of ``PRIME_BITS`` bits."""
        while True:
            for candidate in (rng.integers(1 << PRIME_BITS - 1, 1 << PRIME_BITS, 32) | 1).tolist():
                if _is_prime(candidate):
                    return cls(candidate)

    def uniform(self, shape: Any, rng: "np.random.Generator") -> "ModularArray":
        return ModularArray(rng.integers(0, self.prime, shape), self)

    def array(self, values: Any) -> "ModularArray":
        """Residues of integers or rationals. Raises ``ZeroDivisionError`` if the prime divides a denominator."""
        if isinstance(values, ModularArray):
            return values
        if isinstance(values, int) or (isinstance(values, np.ndarray) and values.dtype.kind in "ib"):
            return ModularArray(np.asarray(values % self.prime, dtype=np.int64), self)
        numerators, denominators = (np.asarray(part % self.prime, dtype=np.int64) for part in QQ.array(values).parts)
        return ModularArray(numerators, self) / ModularArray(denominators, self)

    def nonzero(self, array: "ModularArray") -> np.ndarray:
        return array.residues != 0

    def remainder(self, wrapped: Any, estimate: Any) -> "ModularArray":
        """Residues of integers known exactly modulo 2^64 and, as floats, to within 2^62."""
        nearby = np.multiply((estimate * (1 / self.prime)).astype(np.int64), self.prime)
        return ModularArray(np.asarray(np.subtract(wrapped, nearby) % self.prime), self)


class ModularArray(ExactArray):
    """Residues in ``range(prime)``, as int64.

    >>> field = Modular(101)
    >>> (field.array([[1, 2], [3, 4]]) / 2 @ field.array([2, 2])).tolist()
    [3, 7]
    """

    __slots__ = ("field", "residues")
    field: Modular

    def __init__(self, residues: np.ndarray, field: Modular) -> None:
        self.residues, self.field = residues, field

    @property
    def parts(self) -> tuple[np.ndarray]:
        return (self.residues,)

    def _from_parts(self, *parts: Any) -> "ModularArray":
        return ModularArray(np.asarray(parts[0]), self.field)

    def tolist(self) -> Any:
        return self.residues.tolist()

    def __getitem__(self, index: Any) -> "ModularArray":
        return ModularArray(np.asarray(self.residues[index]), self.field)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.residues[index] = self.field.array(values).residues

    def __add__(self, other: Any) -> "ModularArray":
        return self._from_parts((self.residues + self.field.array(other).residues) % self.field.prime)

    def __sub__(self, other: Any) -> "ModularArray":
        return self._from_parts((self.residues - self.field.array(other).residues) % self.field.prime)

    def __mul__(self, other: Any) -> "ModularArray":
        a, b = self.residues, self.field.array(other).residues
        return self.field.remainder(np.multiply(a, b), a.astype(float) * b.astype(float))

    def __truediv__(self, other: Any) -> "ModularArray":
        divisors = self.field.array(other).residues
        if not divisors.all():
            raise ZeroDivisionError(f"division by zero modulo {self.field.prime}")
        if divisors.size == 1:
            return self * self._from_parts(np.full(divisors.shape, pow(divisors.item(), -1, self.field.prime)))
        distinct, places = np.unique(divisors, return_inverse=True)
        inverses = np.array([pow(divisor, -1, self.field.prime) for divisor in distinct.tolist()], dtype=np.int64)
        return self * self._from_parts(inverses[places].reshape(divisors.shape))

    def __matmul__(self, other: Any) -> "ModularArray":
        other = self.field.array(other)
        a, b, inner = self.residues, other.residues, self.shape[-1]
        if inner > _LONGEST_SUM:
            head, tail = (
                self[..., part] @ (other[..., part, :] if other.ndim > 1 else other[part])
                for part in (slice(inner // 2), slice(inner // 2, None))
            )
            return head + tail
        rows, columns = (a.shape[-2] if a.ndim > 1 else 1), (b.shape[-1] if b.ndim > 1 else 1)
        if a.ndim == b.ndim == 2 and inner > _LONGEST_DIRECT_SUM and min(rows, columns) <= _THIN:
            return self._thin_product(a, b)
        if inner <= _LONGEST_DIRECT_SUM and (min(rows, inner, columns) < 16 or rows * inner * columns < 40_000):
            return self.field.remainder(a @ b, a.astype(float) @ b.astype(float))
        return self.field.remainder(*_product_by_limbs(a, b))

    def _thin_product(self, a: np.ndarray, b: np.ndarray) -> "ModularArray":
        """With a few rows or columns, cutting the other factor into limbs would cost more than the product."""
        parts = [slice(first, first + _LONGEST_DIRECT_SUM) for first in range(0, len(b), _LONGEST_DIRECT_SUM)]
        a, b = (np.ascontiguousarray(a), b) if len(a) <= _THIN else (a, np.asfortranarray(b))
        wrapped = np.array([np.einsum("ij,jk->ik", a[:, part], b[part]) for part in parts])
        estimate = np.array([a[:, part].astype(float) @ b[part].astype(float) for part in parts])
        return self._from_parts(self.field.remainder(wrapped, estimate).residues.sum(axis=0) % self.field.prime)


def _product_by_limbs(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``a @ b`` modulo 2^64 and as floats, from exact float products of 17-bit and 25-bit limbs or less."""
    # A sum of n products is exact while 17 + bits + log2(n) <= 53. The larger factor is cut into the fewer limbs.
    bits = 25 if a.shape[-1] <= 2048 else _LIMB_BITS
    a_bits, b_bits = (bits, _LIMB_BITS) if a.size > b.size else (_LIMB_BITS, bits)
    b_limbs = _limbs(b, b_bits)
    wrapped: Any = np.int64(0)
    estimate: Any = 0.0
    for a_shift, a_limb in _limbs(a, a_bits):
        for b_shift, b_limb in b_limbs:
            product = np.asarray(a_limb @ b_limb)
            if (shift := a_shift + b_shift) < 64:
                wrapped = np.add(wrapped, np.left_shift(product.astype(np.int64), shift))
            estimate = estimate + product * 2.0**shift
    return wrapped, estimate


def _limbs(values: np.ndarray, bits: int) -> list[tuple[int, np.ndarray]]:
    return [(shift, (values >> shift & (1 << bits) - 1).astype(float)) for shift in range(0, PRIME_BITS, bits)]
