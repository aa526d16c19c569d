"""The linear system of one interior-point step: ``K' diag(p / Z^2) K + diagonal``, bordered by the multipliers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hmmident.em.rate.tilting import Tilt, row_blocks
from hmmident.errors import ModelError
from hmmident.geometry.arrays import EPSILON
from hmmident.geometry.convex import conjugate_gradients

DIRECT_SIZE = 512
"""Up to this many outputs the matrix is formed at once. Beyond, cheaper solves are tried first."""
SKETCH_RANK = 96
MAX_HESSIAN_ENTRIES = 2**27


def newton_solver(found: Tilt, diagonal: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """A function from loads to the changes of the output law and of ``tau``.

    The change for the first load also removes the m-step's residual.
    """
    problem = found.problem
    active = (found.tau != 0) | (~problem.at_most & (problem.scales != 0))
    coupling, solve = _coupling(found, active), _solver(found, diagonal)
    weighted = (problem.side[:, None, None] * coupling).reshape(diagonal.size, -1).T
    covariance, residual = found.covariance[active][:, active], (found.means - problem.limits)[active]
    residual[np.abs(residual) <= 4 * EPSILON * (problem.limits + problem.uncertainty)[active]] = 0  # only rounding

    def changes(loads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = loads.shape[-1]
        solved = solve(np.concatenate([loads, coupling], -1))
        projected = weighted @ solved.reshape(diagonal.size, -1)
        projected[:, 0] += residual
        schur = covariance + projected[:, count:]
        schur.flat[:: len(schur) + 1] = schur.diagonal() * (1 + 1e-13) + 1e-200
        pushes = projected[:, :count]
        turns = np.zeros((len(active), count))
        turns[active] = turn = -(pushes / schur if len(schur) == 1 else np.linalg.solve(schur, pushes))
        return solved[..., :count] + solved[..., count:] @ turn, turns

    return changes


def _coupling(found: Tilt, active: np.ndarray) -> np.ndarray:
    """The derivatives of the gains in the active multipliers, as ``[s][y][i]``."""
    problem = found.problem
    ratios = (problem.source / found.sums)[:, None]
    coupling = -(ratios * found.row_means[active][:, :, None]) @ found.kernel
    for rows in row_blocks(problem):
        coupling += ratios[..., rows] @ (found.kernel[:, rows] * problem.costs[active, :, rows])
    return coupling[:, :, 0].transpose(1, 2, 0)


def _solver(found: Tilt, diagonal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    factors = np.sqrt(found.problem.source) / found.sums
    factors[factors < 1e-50] = 0
    if diagonal.shape[1] <= DIRECT_SIZE:
        return partial(np.linalg.solve, _hessian(found.kernel, factors, diagonal))
    kernels = np.broadcast_to(found.kernel, (len(factors), *found.kernel.shape[1:]))
    return lambda loads: np.array([_large(*parts) for parts in zip(kernels, factors, diagonal, loads, strict=True)])


def _large(kernel: np.ndarray, factors: np.ndarray, diagonal: np.ndarray, loads: np.ndarray) -> np.ndarray:
    """A sketch suits a smooth kernel, and conjugate gradients a sharp one."""
    for solve in _sketched, _iterative:
        if (solution := solve(kernel, factors[:, None], diagonal[:, None], loads)) is not None:
            return solution
    if len(diagonal) ** 2 > MAX_HESSIAN_ENTRIES:
        raise ModelError(f"The solution uses {len(diagonal):,} outputs, too many to solve for. Use a coarser alphabet.")
    return np.linalg.solve(_hessian(kernel, factors, diagonal), loads)


def _hessian(kernel: np.ndarray, factors: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    scaled = kernel * factors[..., None]
    hessian = scaled.swapaxes(-1, -2) @ scaled
    del scaled
    entries = np.einsum("...ii->...i", hessian)
    entries += diagonal + 1e-14 * entries
    return hessian


def _sketched(kernel: np.ndarray, factors: np.ndarray, diagonal: np.ndarray, loads: np.ndarray) -> np.ndarray | None:
    """Scaled by the diagonal, the matrix is ``I + A'A``: singular values of ``A`` well below 1 do not count."""
    scale, rank = diagonal**-0.5, SKETCH_RANK
    while rank <= max(SKETCH_RANK, len(diagonal) / 5):
        probes = np.random.default_rng(0).standard_normal((len(diagonal), rank))
        basis, triangle = np.linalg.qr(factors * (kernel @ (scale * probes)))
        missed = np.abs(triangle.diagonal()[-4:]).max()  # estimates the norm of what the basis leaves out
        if len(kernel) <= rank or missed < 0.1:
            vectors, values, _ = np.linalg.svd(scale * (kernel.T @ (factors * basis)), full_matrices=False)
            along = vectors.T @ (scale * loads)
            across = scale * loads - vectors @ along
            across -= vectors @ (vectors.T @ across)
            return scale * (across + vectors @ (along / (1 + values[:, None] ** 2)))
        if missed > 0.1 * np.abs(triangle.diagonal()[rank // 2 - 4 : rank // 2]).max():
            break
        rank *= 2
    return None


def _iterative(kernel: np.ndarray, factors: np.ndarray, diagonal: np.ndarray, loads: np.ndarray) -> np.ndarray | None:
    scale = (np.einsum("xy,xy,x->y", kernel, kernel, factors[:, 0] ** 2)[:, None] + diagonal) ** -0.5

    def product(columns: np.ndarray) -> np.ndarray:
        return scale * (kernel.T @ (factors**2 * (kernel @ (scale * columns))) + diagonal * scale * columns)

    solution, converged = conjugate_gradients(product, scale * loads, 1e-8, len(diagonal) // 64)
    return scale * solution if converged else None
