"""Growing an invariant span in floating point, with the noise carried along.

Every array has a leading axis of *copies*: the data first, then the data perturbed within its errors. All copies go
through the same steps, so their spread shows what the errors have grown to. A direction is kept only if it stands clear
of that spread, which makes the dimension found a lower bound.
"""

import math
from typing import NamedTuple

import numpy as np

from hmmident.algebra.floating import CLEAR_GAP, EPSILON

_TINY = 1e-290


class Climb(NamedTuple):
    basis: np.ndarray
    """Orthonormal rows."""
    dimensions: list[int]
    """The dimension after each round of images."""
    gap: float
    """The least ratio of a kept direction to its noise."""


def spread(copies: np.ndarray) -> np.ndarray:
    return np.abs(copies[1:] - copies[0]).max(axis=0)


def climb(generators: np.ndarray, start: np.ndarray, blocks: np.ndarray) -> Climb:
    """Span the columns ``start`` (copies, d) and their images under ``generators`` (copies, g, d, d).

    ``blocks`` labels the coordinates. The span must be known to be a direct sum over them; one label claims nothing.
    """
    copies, size = start.shape
    counts = np.bincount(blocks)
    unreached = counts[blocks] == 1
    clusters = [np.flatnonzero(blocks == label) for label in np.flatnonzero(counts > 1)]
    bases = [np.zeros((copies, 0, len(cluster)), dtype=generators.dtype) for cluster in clusters]
    images, floor = start[:, None, :], EPSILON * np.abs(start[:1])
    magnitudes, kept, dimensions, gap = np.abs(generators[0]), [], [], math.inf
    while True:
        noise = spread(images) + floor + _TINY
        ratios = np.where(unreached, (np.abs(images[0]) / noise).max(axis=0), 0)
        units = np.flatnonzero(ratios > CLEAR_GAP)
        unreached[units], gap = False, ratios[units].min(initial=gap)
        found = [np.broadcast_to(np.arange(size) == units[:, None], (copies, len(units), size))]
        for k, cluster in enumerate(clusters):
            if bases[k].shape[1] < len(cluster):
                new, ratio = _new_directions(images[:, :, cluster], noise[:, cluster], bases[k])
                bases[k], gap = np.concatenate([bases[k], new], axis=1), min(gap, ratio)
                found.append(np.zeros((copies, new.shape[1], size), dtype=new.dtype))
                found[-1][:, :, cluster] = new
        frontier = np.concatenate(found, axis=1).astype(generators.dtype)
        kept.append(frontier[0])
        dimensions.append(sum(map(len, kept)))
        if dimensions[-1] == size or not frontier.shape[1]:
            return Climb(np.concatenate(kept), dimensions, float(gap))
        images = (frontier[:, None] @ generators.swapaxes(2, 3)).reshape(copies, -1, size)
        floor = 4 * EPSILON * (np.abs(frontier[0]) @ magnitudes.swapaxes(1, 2)).reshape(-1, size)


def _outside(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    for _ in range(2 if basis.shape[1] else 0):
        rows = rows - rows @ basis.conj().swapaxes(1, 2) @ basis
    return rows


def _new_directions(candidates: np.ndarray, noise: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, float]:
    """Orthonormal rows for what ``candidates`` clearly add to ``basis``, and the least ratio of signal to noise."""
    residuals = _outside(candidates, basis)
    scales = np.maximum(noise, spread(residuals)).max(axis=1) + 4 * EPSILON * np.abs(candidates[0]).max(axis=1)
    # Candidates at the level of their noise can add nothing but noise.
    useful = np.abs(residuals[0]).max(axis=1) > 3 * scales
    if not useful.any():
        return candidates[:, :0], math.inf
    residuals = residuals[:, useful] / scales[useful, None]
    left, values, _ = np.linalg.svd(residuals[0], full_matrices=False)
    mixed = left.conj().T @ residuals
    ratios = values / np.maximum(np.linalg.norm(mixed[1:] - mixed[0], axis=2).max(axis=0), 1)
    clear = np.flatnonzero(ratios > CLEAR_GAP)[: candidates.shape[2] - basis.shape[1]]
    if not len(clear):
        return candidates[:, :0], math.inf
    columns, triangle = np.linalg.qr(_outside(mixed[:, clear] / values[clear, None], basis).swapaxes(1, 2))
    signs = np.where(triangle.diagonal(axis1=1, axis2=2).real < 0, -1, 1)
    return columns.swapaxes(1, 2) * signs[:, :, None], float(ratios[clear].min())
