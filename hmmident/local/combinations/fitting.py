"""Functions that no invisible direction moves, fitted to the directions at random points.

Along a direction, the logarithm of a monomial changes linearly in its exponents, and a polynomial, or one over a given
denominator, changes linearly in its coefficients. So each kind is a kernel.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np
from flint import fmpz_mat

from hmmident.algebra.budget import Budget
from hmmident.algebra.echelon import Echelon
from hmmident.algebra.expressions import ONE, Expression, number, product, total
from hmmident.algebra.fields import Array
from hmmident.algebra.linear import annihilator
from hmmident.local.combinations.sampling import Sampler

_LARGEST_EXPONENT = 64
_LARGEST_DEGREE = 8
_MOST_PAIRED = 80


class Shape(NamedTuple):
    """Polynomials of at most some degree. Those that matter are often determinants, and so ``multilinear``."""

    unknowns: int
    degree: int
    multilinear: bool = True

    @property
    def terms(self) -> int:
        if self.multilinear:
            return sum(math.comb(self.unknowns, size) for size in range(self.degree + 1))
        return math.comb(self.unknowns + self.degree, self.degree)


def shapes(unknowns: int, most_terms: int) -> list[Shape]:
    """The shapes with at most so many terms, smallest first."""
    multilinear = (Shape(unknowns, degree) for degree in range(1, min(unknowns, _LARGEST_DEGREE) + 1))
    others = (Shape(unknowns, degree, False) for degree in range(2, _LARGEST_DEGREE + 1))
    return sorted((shape for shape in (*multilinear, *others) if shape.terms <= most_terms), key=lambda s: s.terms)


class Fitter:
    """Fits functions of some ``factors``, whose values and relative changes it keeps for each sample."""

    def __init__(self, sampler: Sampler, factors: Sequence[Expression], budget: Budget) -> None:
        self.factors, self._sampler, self._field, self._budget = list(factors), sampler, sampler.field, budget
        self._readings: list[tuple[Array, Array]] = []

    def _read(self, samples: range) -> tuple[Array, Array]:
        """The factors' values and relative changes, with a row for each sample and direction that moves any."""
        while len(self._readings) < samples.stop:
            self._budget.check()
            sample = self._sampler[len(self._readings)]
            values, slopes = sample.visible.point.evaluate(self.factors), sample.slopes(self.factors)
            slopes = slopes[self._field.nonzero(slopes).any(axis=1)]
            self._readings.append((np.tile(values, (len(slopes), 1)), slopes / values))
        values, changes = zip(*self._readings[samples.start : samples.stop], strict=True)
        return np.concatenate(values), np.concatenate(changes)

    def _kernel(self, width: int, equations: Callable[[Array, Array], Array]) -> list[list[int]]:
        """Integer rows that span the solutions. Samples are added until some bring no new equation."""
        echelon, samples = Echelon(self._field, width), range(1)
        while gained := len(echelon.extend(equations(*self._read(samples)))):
            self._budget.check()
            expected = math.ceil(len(echelon.free) * len(samples) / gained / 2)
            samples = range(samples.stop, samples.stop + max(1, min(expected, samples.stop, 64)))
        rows = map(self._sampler.fractions, annihilator(self._field, *echelon.rref()))
        return [_whole(row) for row in rows if row]

    def monomials(self) -> list[Expression]:
        """Short products of powers of the factors."""
        if not (kernel := self._kernel(len(self.factors), lambda _, changes: changes)):
            return []
        rows = [row for row in fmpz_mat(kernel).lll().tolist() if max(map(abs, row)) <= _LARGEST_EXPONENT]
        basis = np.array([list(map(int, row)) for row in rows], dtype=int).reshape(-1, len(self.factors))
        # A reduced basis is short, but a sum or difference of two of its rows may be as short and more natural.
        pairs = (a + sign * b for a, b in combinations(basis[:_MOST_PAIRED], 2) if a @ b for sign in (1, -1))
        longest = np.abs(basis).sum(axis=1).max(initial=0)
        short = [row // np.gcd.reduce(row) for row in (*basis, *pairs) if np.abs(row).sum() <= longest]
        degrees = np.array([factor.degree for factor in self.factors])
        signed = ((row * np.sign(row @ degrees or row[row != 0][0])).tolist() for row in short)
        return [product(f**power for f, power in zip(self.factors, row, strict=True) if power) for row in signed]

    def polynomials(self, shape: Shape, below: int | None = None) -> Iterator[Expression]:
        """Polynomials in the first factors; with ``below``, over the factor at that position."""
        choose = combinations if shape.multilinear else combinations_with_replacement
        terms = [term for size in range(shape.degree + 1) for term in choose(range(shape.unknowns), size)]
        levels = [np.array([t for t in terms if len(t) == size]) for size in range(1, shape.degree + 1)]
        exponents = np.array([np.bincount(np.array(t, dtype=int), minlength=len(self.factors)) for t in terms])
        if below is not None:
            exponents[:, below] -= 1

        def equations(values: Array, changes: Array) -> Array:
            products = [
                math.prod((values[:, k] for k in level.T[1:]), start=values[:, level[:, 0]]) for level in levels
            ]
            monomials = np.concatenate([self._field.ones((len(values), 1)), *products], axis=1)
            return monomials * (changes @ self._field.array(exponents.T))

        for row in self._kernel(len(terms), equations):
            parts = ([number(c), *(self.factors[k] for k in t)] for c, t in zip(row, terms, strict=True) if c)
            yield total(map(product, parts)) / (ONE if below is None else self.factors[below])


def _whole(row: list[Fraction]) -> list[int]:
    scale = math.lcm(*(entry.denominator for entry in row if entry))
    return [int(entry * scale) if entry else 0 for entry in row]
