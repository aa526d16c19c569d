"""Steps that maximize a concave quadratic, with or without linear constraints."""

import numpy as np

ROUNDING = 1e-15


def inverse_root(metric: np.ndarray, least: float = 1e-12) -> np.ndarray:
    """``S`` with ``S @ S.T`` the inverse of a metric, which a slight ridge makes regular."""
    scales = 1 / np.sqrt(np.where(metric.diagonal() > 0, metric.diagonal(), 1))
    if np.count_nonzero(metric) == np.count_nonzero(metric.diagonal()):
        return np.diag(scales)
    scaled = metric * scales * scales[:, None]
    for ridge in (least, 1e-7, 1e-4):
        scaled.flat[:: len(metric) + 1] = 1 + ridge
        try:
            return scales[:, None] * np.linalg.inv(np.linalg.cholesky(scaled)).T
        except np.linalg.LinAlgError:
            continue
    return np.diag(scales)


def nearest_step(free: np.ndarray, factor: np.ndarray, normals: np.ndarray, slacks: np.ndarray) -> np.ndarray | None:
    """The ``z`` nearest to ``free`` with ``slacks + normals @ factor @ z >= 0``, or ``None`` if rounding hides it.

    >>> nearest_step(np.array([-2.0, 1.0]), np.eye(2), np.eye(2), np.ones(2)).round(12).tolist()
    [-1.0, 1.0]
    """
    step, held = free, np.zeros(len(slacks), dtype=bool)
    while (broken := (slacks + normals @ (factor @ step) < -ROUNDING) & ~held).any():
        held |= broken | (slacks <= ROUNDING)
        rows = _product(normals[held], factor)
        lengths = np.sqrt(np.vecdot(rows, rows)) + 1e-300
        needs = -(slacks[held] + rows @ free) / lengths
        if not 0 < (scale := needs.max()) < np.inf:
            break
        arguments = rows / lengths[:, None], np.maximum(needs / scale, -1e8)
        if (shortest := _by_pivoting(*arguments)) is None and (shortest := _by_least_squares(*arguments)) is None:
            return None
        step = free + scale * shortest
    return step


def _product(normals: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Most constraints of a large model limit one parameter, and need no sum."""
    if len(factor) < 100:
        return normals @ factor
    columns = np.abs(normals).argmax(axis=1)
    rows = np.take_along_axis(normals, columns[:, None], axis=1) * factor[columns]
    several = np.count_nonzero(normals, axis=1) > 1
    rows[several] = normals[several] @ factor
    return rows


def _by_pivoting(rows: np.ndarray, needs: np.ndarray) -> np.ndarray | None:
    """The shortest ``y`` with ``rows @ y >= needs``, by guessing which bind and swapping all wrong guesses at once."""
    gram, binding = rows @ rows.T, needs > 0
    for _ in range(12):
        forces = np.zeros(len(needs))
        try:
            forces[binding] = np.linalg.solve(gram[binding][:, binding], needs[binding])
        except np.linalg.LinAlgError:
            return None
        wrong = np.where(binding, forces < 0, gram @ forces < needs - 1e-14)
        if not wrong.any():
            return forces @ rows if forces.max() < 1e4 else None
        binding ^= wrong
    return None


def _by_least_squares(rows: np.ndarray, needs: np.ndarray) -> np.ndarray | None:
    """The same by Lawson and Hanson's least distance program, which is slower but takes dependent rows."""
    from scipy.optimize import nnls

    matrix, target = np.vstack([rows.T, needs]), np.eye(1, rows.shape[1] + 1, rows.shape[1])[0]
    residual = matrix @ nnls(matrix, target, maxiter=50 * len(needs) + 100)[0] - target
    return -residual[:-1] / residual[-1] if residual[-1] < -1e-14 else None
