"""Lemma 14, corrected, for a system of fractions. Irrational eigenvalues are handled in ball arithmetic."""

from fractions import Fraction
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from flint import arb_mat, ctx, fmpq, fmpq_mat

from hmmident.algebra import linear
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import EPSILON, RR
from hmmident.algebra.modular import Modular
from hmmident.algebra.rational import QQ
from hmmident.equivalence.independent import floating, outcome
from hmmident.equivalence.independent.outcome import Outcome
from hmmident.equivalence.independent.search import mixings, scaled_to_laws
from hmmident.models.system import System

_MOST_BITS = 1 << 16


def _to_flint(matrix: Array) -> Any:
    parts = (part.ravel().tolist() for part in matrix.parts)
    return fmpq_mat(*matrix.shape, list(map(fmpq, *parts)))


def _fraction(value: Any) -> Fraction:
    return Fraction(int(value.p), int(value.q))


def _orbit(field: Field, rows: Array, matrix: Array, count: int) -> Array:
    """``rows``, and their images under the first powers of ``matrix``."""
    images = [field.array(rows)]
    for _ in range(count - 1):
        images.append(images[-1] @ field.array(matrix))
    return np.stack(images)


def _clearly_not_commuting(system: System, rng: np.random.Generator) -> bool:
    """Two random combinations that do not commute modulo a prime are a proof, and the usual end of the test."""
    field = Modular.random(rng)
    try:
        image = system.to(field)
        inverse = linear.inverse(field, image.transition)
    except ZeroDivisionError:
        return False
    mixed = field.uniform((2, system.letters), rng) @ image.joint.reshape(system.letters, -1)
    first, second = mixed.reshape(2, system.size, system.size)
    return bool((first @ inverse @ second != second @ inverse @ first).any())


def _singular(system: System) -> Outcome:
    """An HMM's rows ``p M[w]`` lie in the row space of its transition matrix, but for p itself."""
    rank = linear.rank(QQ, system.transition)
    inside = linear.rank(QQ, system.joint.reshape(-1, system.size)) == rank
    return outcome.SINGULAR_FROM_START if inside else outcome.SINGULAR


def _obstacle(operators: Array) -> Outcome | None:
    """Why the matrices are not simultaneously diagonalizable with eigenvalues of at least zero."""
    basis = operators[QQ.rref(operators.reshape(len(operators), -1).T)[1]]
    matrices = [_to_flint(matrix) for matrix in basis]
    if any(first * second != second * first for first, second in combinations(matrices, 2)):
        return outcome.NOT_COMMUTING
    polynomials = [_to_flint(matrix).minpoly() for matrix in operators]
    if any(polynomial.gcd(polynomial.derivative()).degree() for polynomial in polynomials):
        return outcome.DEFECTIVE
    if any(not root.imag.is_zero() for polynomial in polynomials for root, _ in polynomial.complex_roots()):
        return outcome.COMPLEX
    # By Descartes' rule, a polynomial with real roots has no negative one exactly when its signs alternate.
    signs = (pairwise(polynomial.coeffs()[polynomial[0] == 0 :]) for polynomial in polynomials)
    return None if all(low * high < 0 for pairs in signs for low, high in pairs) else outcome.negative("emission")


def _separating(operators: Array, rng: np.random.Generator) -> tuple[Array, Any]:
    """A combination of commuting diagonalizable matrices of which all are polynomials, and its minimal polynomial."""
    letters, size, largest = len(operators), operators.shape[1], 2
    flat = operators.reshape(letters, -1)
    while True:
        mixed = (QQ.array(rng.integers(0, largest := 2 * largest, letters)) @ flat).reshape(size, size)
        polynomial = _to_flint(mixed).minpoly()
        if (degree := polynomial.degree()) == size:
            return mixed, polynomial
        powers = _orbit(QQ, QQ.eye(size), mixed, degree).reshape(degree, -1)
        if linear.rank(QQ, np.concatenate([powers, flat])) == degree:
            return mixed, polynomial


def _in_basis(system: System, basis: Array) -> System:
    """The HMM whose states are the rows of ``basis``, which are common eigenvectors with sum 1."""
    inverse = linear.inverse(QQ, basis)
    emission = basis @ (system.joint @ system.final).T
    return System(QQ, system.start @ inverse, basis @ system.transition @ inverse, emission, QQ.ones(system.size))


def _signs(found: System) -> Outcome:
    for part, values in (("transition", found.matrices), ("initial", found.start)):
        if (values.numerators < 0).any():
            return outcome.negative(part)
    return Outcome(True, outcome.FOUND, found)


def _rational(system: System, mixed: Array, roots: list[Fraction], rng: np.random.Generator) -> Outcome:
    spaces = (linear.nullspace(QQ, (mixed - QQ.eye(system.size) * root).T) for root in roots)
    laws: list[Any] = [scaled_to_laws(QQ, rows, system.final) for rows in spaces]
    basis = np.concatenate(laws)
    found = _in_basis(system, basis)
    if len(roots) == system.size:
        return _signs(found)
    classes = np.repeat(np.arange(len(laws)), list(map(len, laws)))
    for mixing in mixings(found.matrices.floats(), found.start.floats(), classes, rng):
        for largest in (10, 100, 10**4, 10**6, 10**9):
            rounded = QQ.array([[Fraction(x).limit_denominator(largest) for x in row] for row in mixing.tolist()])
            rounded = rounded + QQ.eye(system.size) * (1 - rounded.sum(axis=1))
            if (
                linear.rank(QQ, rounded) == system.size
                and (answer := _signs(_in_basis(system, rounded @ basis))).verdict
            ):
                return answer
    return outcome.NOT_FOUND


def _zero_count(system: System, mixed: Array, rng: np.random.Generator) -> int:
    """How many of the HMM's probabilities are zero, from ranks that do not depend on the basis."""
    size = system.size
    ranks: list[int] = []
    while len(ranks) < 2:
        field = Modular.random(rng)
        try:
            image, powers = system.to(field), _orbit(field, field.eye(size), mixed, size)
        except ZeroDivisionError:
            continue
        moves = _orbit(field, (powers @ image.transition).reshape(-1, size), mixed, size).reshape(size**2, -1)
        ranks.append(sum(linear.rank(field, matrix) for matrix in (moves, image.start @ powers, *image.joint)))
    return size * (size + 1 + system.letters) - max(ranks)


def _algebraic(system: System, mixed: Array, polynomial: Any, krylov: Array, rng: np.random.Generator) -> Outcome:
    """Simple irrational eigenvalues: in the basis ``U^j final``, the eigenvectors are a Vandermonde matrix's rows."""
    columns = _to_flint(krylov.T)
    exact = columns.solve(_to_flint(system.transition) * columns), _to_flint(system.start[None]) * columns
    emitting, bits, zeros = columns.solve(_to_flint((system.joint @ system.final).T)), 128, None
    while (bits := 2 * bits) <= _MOST_BITS:
        with ctx.workprec(bits):
            basis = arb_mat([[root.real**j for j in range(system.size)] for root, _ in polynomial.complex_roots()])
            inverse = basis.inv(nonstop=True)
            parts = basis * arb_mat(exact[0]) * inverse, arb_mat(exact[1]) * inverse, basis * arb_mat(emitting)
            for name, part in zip(("transition", "initial"), parts, strict=False):
                if any(entry < 0 for entry in part.entries()):
                    return outcome.negative(name)
            unclear = sum(
                not (entry > 0 and entry.rel_accuracy_bits() > 60) for part in parts for entry in part.entries()
            )
            zeros = _zero_count(system, mixed, rng) if unclear and zeros is None else zeros
            if unclear == (zeros or 0):
                rows = (
                    [[float(entry) if entry > 0 else 0.0 for entry in row] for row in part.tolist()] for part in parts
                )
                transition, start, emission = map(np.array, rows)
                reason = f"{outcome.FOUND} The entries are irrational, so the HMM is given in floating point."
                return Outcome(True, reason, System(RR, start[0], transition, emission, np.ones(system.size)))
    return Outcome(None, f"The sign of a probability is still unclear at {_MOST_BITS:,} bits.")


def decide(system: System, rng: np.random.Generator) -> Outcome:
    """Whether a change of basis makes ``system`` an HMM."""
    if _clearly_not_commuting(system, rng):
        return outcome.NOT_COMMUTING
    try:
        operators = system.joint @ linear.inverse(QQ, system.transition)
    except ZeroDivisionError:
        return _singular(system)
    if obstacle := _obstacle(operators):
        return obstacle
    mixed, polynomial = _separating(operators, rng)
    krylov = _orbit(QQ, system.final, mixed.T, polynomial.degree())
    if linear.rank(QQ, krylov) < len(krylov):
        return outcome.UNSCALABLE
    if len(roots := polynomial.roots()) == len(krylov):
        return _rational(system, mixed, sorted(_fraction(root) for root, _ in roots), rng)
    if len(krylov) == system.size:
        return _algebraic(system, mixed, polynomial, krylov, rng)
    found = floating.decide(floating.perturbed(system.to(RR), 8 * EPSILON, rng), rng, strictly=True)
    return found if found.verdict else outcome.NOT_FOUND
