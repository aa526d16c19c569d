"""Many steps of a small chain multiplied together at once, so that a long word costs few passes of the interpreter."""

import numpy as np

MAX_STATES = 20
"""Beyond it, a product of matrices costs more than the interpreter does."""

_FAINT = 1e-150
"""A product of two larger entries cannot underflow."""


def condensed(matrices: np.ndarray) -> tuple[np.ndarray, float]:
    """Fewer matrices with the same product, and the logarithm of the factor taken out of it. No entry is lost.

    >>> matrices, scale = condensed(np.tile([[0.5, 0.5], [0.0, 0.5]], (8, 1, 1)))
    >>> (matrices * np.exp(scale) * 256).round(9).tolist()
    [[[1.0, 8.0], [0.0, 1.0]]]
    """
    scale = 0.0
    while len(matrices) % 2 == 0 and not ((matrices < _FAINT) & (matrices > 0)).any():
        matrices = matrices[::2] @ matrices[1::2]
        totals = np.einsum("kij->k", matrices)
        totals[totals == 0] = 1
        matrices /= totals[:, None, None]
        scale += float(np.log(totals).sum())
    return matrices, scale
