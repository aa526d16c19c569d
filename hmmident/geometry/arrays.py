"""Checked input arrays, and sums of numbers held as logarithms."""

from typing import Any

import numpy as np

from hmmident.errors import ModelError

EPSILON = float(np.finfo(float).eps)


def numbers(value: Any, name: str, *, dtype: type = float, allow: float | None = None) -> np.ndarray:
    """``value`` as an array of finite numbers; ``allow`` is the one infinity that may occur."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "SU" or (array.dtype.kind == "c" and dtype is float):
            raise TypeError
        array = array.astype(dtype, copy=False)
    except (TypeError, ValueError, OverflowError):
        kind = "real numbers" if dtype is float else "numbers"
        raise ModelError(f"The {name} must be {kind}, in rows of equal length.") from None
    finite = np.isfinite(array)
    if not finite.all() and not (finite | (array == allow)).all():
        raise ModelError(f"The {name} must be finite{f' or {allow}' if allow else ''}: replace the other entries.")
    return array


def vector(value: Any, length: int, name: str) -> np.ndarray:
    """``value`` flattened to ``length`` finite numbers."""
    array = numbers(value, name).ravel()
    if len(array) != length:
        raise ModelError(f"The {name} has {len(array)} entries, but {length} are needed.")
    return array


def rounding_of(value: Any) -> float:
    """How far a sum or a symmetry of ``value`` may be off through rounding alone."""
    single = getattr(value, "dtype", None) in (np.float32, np.complex64)
    return 1e-5 if single else 1e-6


def weights(value: Any, name: str) -> np.ndarray:
    """``value`` as an array of non-negative numbers, not all zero."""
    array = numbers(value, name)
    if (array < 0).any() or not array.any():
        raise ModelError(f"The {name} must have no negative entry and at least one positive entry.")
    return array


def law(value: Any, name: str, axes: int = 1) -> np.ndarray:
    """``value`` as a probability law with that many axes."""
    array = weights(value, name)
    if array.ndim != axes:
        raise ModelError(f"The {name} must be a {('vector', 'matrix')[axes - 1]}, but has shape {array.shape}.")
    total = array.sum()
    if abs(total - 1) > rounding_of(value):
        raise ModelError(f"The {name} sums to {total:.9g}, not 1. Divide it by its sum.")
    return array / total


def hermitian(value: Any, name: str) -> np.ndarray:
    """``value`` as a Hermitian matrix or a stack of them, real when it has no imaginary part."""
    array = numbers(value, name, dtype=complex)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2] or not array.size:
        raise ModelError(f"The {name} must be a square matrix, but has shape {array.shape}.")
    adjoint = array.conj().swapaxes(-1, -2)
    if np.abs(array - adjoint).max() > rounding_of(value) * np.abs(array).max():
        raise ModelError(f"The {name} must be Hermitian, but differs from its conjugate transpose.")
    array = (array + adjoint) / 2
    return array if array.imag.any() else np.ascontiguousarray(array.real)


def generator_rows(generators: Any, width: int, name: str = "generators") -> Any:
    """One flattened generator a row. A SciPy sparse matrix stays sparse."""
    if hasattr(generators, "tocsr"):
        rows = generators.tocsr()
        numbers(rows.data, name)
        rows = rows.astype(float)
    else:
        rows = numbers(generators, name)
        rows = rows.reshape(len(rows), -1) if rows.ndim > 1 and len(rows) else rows.reshape(-1, rows.size or width or 1)
    if rows.shape[0] and rows.shape[1] != width:
        raise ModelError(f"Each of the {name} needs {width} entries, but has {rows.shape[1]}.")
    return rows


def log(array: np.ndarray) -> np.ndarray:
    """The logarithm, with ``log 0 = -inf`` and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(array)


def softmax(logs: np.ndarray, axis: int = -1) -> tuple[np.ndarray, np.ndarray]:
    """``exp(logs)`` scaled to sum 1 along ``axis``, and the logarithm of the sum. All ``-inf`` gives zeros."""
    largest = logs.max(axis, keepdims=True)
    empty = largest == -np.inf
    scaled = np.exp(logs - np.where(empty, 0, largest))
    total = scaled.sum(axis, keepdims=True) + empty
    scaled /= total
    return scaled, (largest + np.log(total)).squeeze(axis)


def log_sum(logs: np.ndarray, axis: int = -1) -> np.ndarray:
    """``log(sum(exp(logs)))`` without overflow."""
    return softmax(logs, axis)[1]


def log_normalized(logs: np.ndarray, axis: int = -1) -> np.ndarray:
    """The logarithm of ``softmax``, which does not underflow."""
    total = np.expand_dims(log_sum(logs, axis), axis)
    return logs - np.where(total == -np.inf, 0, total)


def log_mean_exp(log_law: np.ndarray, tilt: np.ndarray, axis: int = -1) -> np.ndarray:
    """``log E[exp(tilt)]`` under a law taken to sum to exactly 1, so that a result near 0 keeps its digits."""
    rough = log_sum(log_law + tilt, axis)
    weight = np.exp(log_law)
    large = np.exp(np.minimum(log_law + tilt, 1)) - weight
    excess = np.where(tilt < 1, weight * np.expm1(np.minimum(tilt, 1)), large).sum(axis)
    return np.where(np.abs(rough) < 0.5, np.log1p(np.maximum(excess, -0.5)), rough)


def entropy(probabilities: np.ndarray) -> float:
    """Shannon entropy in nats; entries that rounding made negative count as zero."""
    positive = probabilities[probabilities > 0]
    return float(-(positive @ np.log(positive)))
