"""Hermitian matrices: real coordinates, functions of them, and the derivative of the exponential."""

from typing import NamedTuple

import numpy as np

from hmmident.geometry.arrays import EPSILON, softmax

WIDE_SPECTRUM = 1e4
"""Past this, the rounding of the lowest eigenvalues of an exponent would show in its highest."""


def adjoint(matrix: np.ndarray) -> np.ndarray:
    return matrix.conj().swapaxes(-1, -2)


def to_real(matrix: np.ndarray) -> np.ndarray:
    """The ``n * n`` real coordinates of a Hermitian matrix, or of each of a stack. ``Tr A B`` is their dot product."""
    return (matrix.real + matrix.imag).reshape(*matrix.shape[:-2], matrix.shape[-1] ** 2)


def from_real(coordinates: np.ndarray) -> np.ndarray:
    """The inverse of ``to_real``."""
    size = round(coordinates.shape[-1] ** 0.5)
    square = coordinates.reshape(*coordinates.shape[:-1], size, size)
    return (0.5 + 0.5j) * square + (0.5 - 0.5j) * square.swapaxes(-1, -2)


def from_spectrum(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (vectors * values) @ adjoint(vectors)


def exp_differences(logs: np.ndarray) -> np.ndarray:
    """The divided differences of ``exp`` at ``logs``: the derivative of the matrix exponential in its eigenbasis."""
    distance = np.maximum(np.abs(logs[:, None] - logs), 1e-300)
    return np.exp(np.maximum(logs[:, None], logs)) * (-np.expm1(-distance) / distance)


class Gibbs(NamedTuple):
    """The state ``exp(H) / Tr exp(H)`` by its spectrum."""

    log_trace: float
    logs: np.ndarray
    probabilities: np.ndarray
    vectors: np.ndarray

    def state(self) -> np.ndarray:
        return from_spectrum(self.probabilities, self.vectors)


def gibbs(exponent: np.ndarray) -> Gibbs:
    values, vectors = np.linalg.eigh(exponent)
    blur = values[-1] - values[0]
    while blur > WIDE_SPECTRUM:
        blur = 1 + 16 * len(values) * EPSILON * blur
        top = values[-1] + blur + 16 * len(values) * EPSILON * abs(values[-1])
        depths, vectors = _refined(top * np.eye(len(values)) - exponent, vectors)
        values = top - depths
    probabilities, log_trace = softmax(values)
    return Gibbs(float(log_trace), values - log_trace, probabilities, vectors)


def _refined(matrix: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The descending eigenvalues and the eigenvectors of a positive definite matrix, from rough ``vectors``.

    A small eigenvalue then carries only the rounding of the entries that its vector meets, not that of the norm.
    """
    graded = adjoint(vectors) @ (matrix @ vectors)
    turn = np.linalg.svd(np.linalg.cholesky(graded))[0]
    rotated = adjoint(turn) @ (graded @ turn)
    values = rotated.diagonal().real.copy()
    if (small := values < WIDE_SPECTRUM).any():
        negated, inner = np.linalg.eigh(-rotated[np.ix_(small, small)])
        values[small], turn[:, small] = -negated, turn[:, small] @ inner
    return values, vectors @ turn
