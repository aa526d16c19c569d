"""The two sums of quantum rate distortion that cancel too far for double precision, taken with 200 bits."""

from typing import Any

import numpy as np

PRECISION = 200
SMALL_EIGENVALUE = 1e-4


def sharpened(state: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues and their vectors, with the small ones right to all their digits.

    A mean distortion moves with the square root of an eigenvalue, which magnifies the rounding of a small one.
    """
    from flint import ctx

    values, vectors = values.copy(), vectors.copy()
    for ceiling in SMALL_EIGENVALUE, SMALL_EIGENVALUE**2:
        if (small := values < ceiling).any():
            with ctx.workprec(PRECISION):
                basis = _precise(vectors[:, small])
                block = np.array((_adjoint(basis) * _precise(state) * basis).tolist(), dtype=complex)
            values[small], turn = np.linalg.eigh(block if np.iscomplexobj(state) else block.real)
            vectors[:, small] = vectors[:, small] @ turn
    return values, vectors


def room_below(
    limit: float, state: np.ndarray, distortion: np.ndarray, basis: np.ndarray, factor: np.ndarray, prices: np.ndarray
) -> float:
    """``limit - Tr Delta X - Tr prices (rho - Tr_B X)`` for ``X = factor factor'``.

    ``factor`` and ``prices`` are in the ``basis`` of the support of ``state``, to which ``rho`` is cut and rescaled.
    """
    from flint import acb_mat, ctx

    with ctx.workprec(PRECISION):
        columns = _precise(basis)
        dual = (_adjoint(columns) * columns).solve(_adjoint(columns))
        inside = _precise(factor.reshape(basis.shape[1], -1))
        whole = acb_mat(len(distortion), factor.shape[1], (columns * inside).entries())
        reference = dual * _precise(state)
        missing = reference * _adjoint(dual) / (reference * columns).trace() - inside * _adjoint(inside)
        mean = (_adjoint(whole) * _precise(distortion) * whole).trace() + (_precise(prices) * missing).trace()
        return float((limit - mean).real)


def _precise(matrix: np.ndarray) -> Any:
    from flint import acb_mat

    return acb_mat(matrix.tolist())


def _adjoint(matrix: Any) -> Any:
    return matrix.transpose().conjugate()
