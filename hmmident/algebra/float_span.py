"""The dimension of an invariant span in floating point, decided only when two bounds meet.

The lower bound comes from ``staircase.climb``. The upper bound is a subspace of that dimension which is invariant to
within the errors of the data. A plain staircase multiplies noise at each level, which ruins it on sticky chains, so it
is also tried where the span falls into small blocks: in the eigenspaces of an element of the algebra.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hmmident.algebra.chains import components
from hmmident.algebra.floating import CLEAR_GAP, EPSILON
from hmmident.algebra.staircase import Climb, climb, spread

_SHORT_STAIRCASE = 40
_SLACK = 3.0
"""How far past the root-sum-square of the errors a residual may lie and still be put down to them."""


class FloatSpan(NamedTuple):
    basis: np.ndarray
    """Orthonormal rows; when not ``decided``, of a subspace that the span clearly is no smaller than."""
    decided: bool
    gap: float
    """The least ratio of a kept direction to its noise."""
    error: float = 0.0
    """How far the noise may have tilted the basis."""


def float_span(
    generators: np.ndarray, start: np.ndarray, blocks: np.ndarray | None = None, avoid: np.ndarray | None = None
) -> FloatSpan:
    """The span of a column and its images, from copies as in ``staircase``; ``blocks`` as in ``climb``, if known.

    With ``avoid``, copies of a row, the span counts as decided only if that row annihilates it.
    """
    best = FloatSpan(start[:0], False, math.inf)
    for attempt in _attempts(generators, start, blocks):
        if len(attempt.basis) == start.shape[1]:
            return FloatSpan(np.eye(start.shape[1]), avoid is None, attempt.gap)
        if len(attempt.basis) >= max(1, len(best.basis)):
            basis, excess = _refined(generators, start, 0 * start if avoid is None else avoid, attempt.basis)
            best = FloatSpan(basis, excess <= _SLACK, attempt.gap, max(_SLACK / attempt.gap, 64 * EPSILON))
            if best.decided:
                break
    return best


def _attempts(generators: np.ndarray, start: np.ndarray, blocks: np.ndarray | None) -> Iterator[Climb]:
    if blocks is not None:
        yield climb(generators, start, blocks)
    rng, size = np.random.default_rng(0), start.shape[1]
    for attempt in range(3):
        # A short staircase is the more accurate; a tall one needs a long refinement.
        if attempt == (size > _SHORT_STAIRCASE):
            yield climb(generators, start, np.zeros(size, dtype=int))
        with suppress(np.linalg.LinAlgError, FloatingPointError):
            with np.errstate(all="raise", under="ignore"):
                found = _in_eigenspaces(generators, start, rng)
            yield found


def _decoupling(element: np.ndarray, vectors: np.ndarray, values: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """The X with which, to first order, ``vectors @ (I + X)`` takes ``element`` to block-diagonal form."""
    local = np.linalg.solve(vectors, element @ vectors)
    return np.where(apart, local, 0) / np.where(apart, values - values[:, None], 1)


def _in_eigenspaces(generators: np.ndarray, start: np.ndarray, rng: np.random.Generator) -> Climb:
    """Spectral projectors belong to the algebra, so the span is a direct sum over clusters of eigenvalues."""
    sizes = np.abs(generators[0]).sum(axis=2).max(axis=1) + CLEAR_GAP * spread(generators).sum(axis=2).max(axis=1)
    element = np.tensordot(rng.standard_normal(len(sizes)) / np.maximum(sizes, 1e-300), generators, axes=(0, 1))
    values, vectors = np.linalg.eig(element[0])
    blocks = components(np.abs(values[:, None] - values) <= 1e3 * (spread(element).max() + EPSILON) / CLEAR_GAP)
    while True:
        for label in np.flatnonzero(np.bincount(blocks) > 1):
            vectors[:, blocks == label] = np.linalg.qr(vectors[:, blocks == label])[0]
        apart = blocks[:, None] != blocks
        reach = np.abs(shift := _decoupling(element, vectors, values, apart)).max(axis=0)
        coupled = reach * reach.T > CLEAR_GAP**-2
        if not coupled.any():
            break
        blocks = components(coupled | ~apart)
    # The eigenvectors of a defective eigenvalue span its space badly. That error is common to all copies, so their
    # spread cannot show it: remove it, and put what is left of it into one copy.
    for _ in range(4):
        if np.abs(shift[0]).max() <= spread(shift).max():
            break
        vectors = vectors + vectors @ shift[0]
        shift = _decoupling(element, vectors, values, apart)
    shift[1] += 3 * shift[0]
    vectors = vectors + vectors @ shift
    inverse = np.linalg.inv(vectors)
    moved = inverse[:, None] @ generators @ vectors[:, None], (inverse @ start[:, :, None])[:, :, 0]
    # Rounding in the change of basis hits every entry, also those that the data's own errors leave at zero.
    reach = EPSILON * np.linalg.norm(inverse[0], axis=1)
    moved[0][-1] += 8 * reach[:, None] * sizes[:, None, None] * rng.uniform(-1, 1, moved[0].shape[1:])
    moved[1][-1] += 8 * reach * np.abs(start[0]).max()
    found = climb(*moved, blocks)
    columns = np.linalg.qr(vectors[0] @ found.basis.T)[0]
    real = np.linalg.svd(np.hstack([columns.real, columns.imag]), full_matrices=False)[0]
    return found._replace(basis=real[:, : len(found.basis)].T)


def _refined(
    generators: np.ndarray, start: np.ndarray, avoid: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, float]:
    """Gauss-Newton towards an invariant subspace. Returns it, and its residual in units of the noise."""
    count, best = len(basis), (basis, math.inf)
    errors = spread(generators) + 4 * EPSILON * np.abs(generators[0]).max(axis=(1, 2), keepdims=True)
    scales = errors.max(axis=(1, 2)) + 1e-300
    start_error, avoid_error = (spread(row) + 4 * EPSILON * np.abs(row[0]).max() + 1e-150 for row in (start, avoid))
    for _ in range(4):
        frame = np.linalg.qr(basis.T, mode="complete")[0]
        inside, outside = (frame[:, :count] ** 2).sum(axis=1), (frame[:, count:] ** 2).sum(axis=1)
        noise = scales * np.sqrt(outside @ (errors / scales[:, None, None]) ** 2 @ inside) + 1e-300
        moved = frame.T @ generators[0] @ frame / noise[:, None, None]
        column = start[0] @ frame / math.sqrt(outside @ start_error**2)
        row = avoid[0] @ frame / math.sqrt(inside @ avoid_error**2)
        misses = (*moved[:, count:, :count], column[count:], row[:count])
        if (excess := max(float(np.linalg.norm(miss)) for miss in misses)) > 0.7 * best[1]:
            break
        best = frame[:, :count].T, excess
        if excess <= _SLACK:
            break
        basis = (frame[:, :count] + frame[:, count:] @ _tilt(moved, column, row, count)).T
    return best


def _tilt(matrices: np.ndarray, column: np.ndarray, row: np.ndarray, count: int) -> np.ndarray:
    """The least-squares X in ``X G11 - G22 X = G21``, ``X c1 = c2`` and ``r2 X = -r1``, by conjugate gradients."""
    inner, outer, head, tail = matrices[:, :count, :count], matrices[:, count:, count:], column[:count], row[count:]

    def adjoint(blocks: np.ndarray, of_column: np.ndarray, of_row: np.ndarray) -> np.ndarray:
        of_blocks = (blocks @ inner.swapaxes(1, 2) - outer.swapaxes(1, 2) @ blocks).sum(axis=0)
        return of_blocks + np.outer(of_column, head) + np.outer(tail, of_row)

    residual = adjoint(matrices[:, count:, :count], column[count:], -row[:count])
    tilt, direction, norm = np.zeros_like(residual), residual, float((residual**2).sum())
    misfits = [float(sum((miss**2).sum() for miss in (matrices[:, count:, :count], column[count:], row[:count])))]
    for _ in range(300):
        stalled = len(misfits) > 20 and misfits[-1] > 0.9 * misfits[-21]
        if stalled or not norm or misfits[-1] <= max(_SLACK, 1e-12 * misfits[0]):
            break
        image = adjoint(direction @ inner - outer @ direction, direction @ head, tail @ direction)
        step = norm / (direction * image).sum()
        tilt, residual = tilt + step * direction, residual - step * image
        misfits.append(misfits[-1] - step * norm)
        previous, norm = norm, float((residual**2).sum())
        direction = residual + norm / previous * direction
    return tilt
