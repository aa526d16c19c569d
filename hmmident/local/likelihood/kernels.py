"""The compiled loops: forward-backward, and the matrices of frequent words.

Every number lives in one flat vector ``values``, and its derivative at the same place of ``gradient``. A *letter* is
a row (weights, stride, matrix) of places: it multiplies state i by ``values[weights + i * stride]``, and then applies
the matrix that starts at ``values[matrix]``. That covers symbols, densities, Y-indexed matrices, steps and whole
words alike. Places are unsigned, which spares every access the test for a negative index.
"""

import math

import numpy as np
from numba import njit, uint64

from hmmident.local.likelihood import lanes

LARGEST = 1e180
"""A derivative this large may belong to a state or a density that has underflowed, and that matters after all."""

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@njit(inline="always")
def _known(size: int, hint: tuple) -> int:
    """The number of states, as a constant where the ``hint`` gives it."""
    return uint64(len(hint)) if len(hint) > 1 else size


@njit(inline="always")
def _returned(
    values: np.ndarray, gradient: np.ndarray, row: int, share: float, later: np.ndarray, at: int, size: int, hint: tuple
) -> float:
    """The way back through ``share`` times the matrix's ``row``, from the derivative at ``later[at:]``."""
    onward = 0.0
    for j in range(lanes.pieces(size, hint)):
        slopes = lanes.load(later, at + j, hint)
        onward += lanes.total(lanes.times(lanes.load(values, row + j, hint), slopes))
        lanes.store(gradient, row + j, lanes.added(lanes.load(gradient, row + j, hint), share, slopes))
    return onward


@_compiled
def _forward(
    values: np.ndarray, letters: np.ndarray, codes: np.ndarray, size: int, rows: np.ndarray, hint: tuple
) -> float:
    """Filter ``codes`` from the first row of ``rows``. A row holds a law, then the factor that rescaled the next."""
    size = _known(size, hint)
    width, total, last = size + uint64(1), 0.0, uint64(len(codes) - 1)
    for time in range(uint64(len(codes))):
        code, here = codes[time], time * width
        weights, stride, matrix, there = letters[code, 0], letters[code, 1], letters[code, 2], here + width
        mass = 0.0
        if lanes.pieces(size, hint) < 8:  # sum in registers
            for j in range(lanes.pieces(size, hint)):
                flow = lanes.zeros(hint)
                for i in range(size):
                    share = rows[here + i] * values[weights + i * stride]
                    flow = lanes.added(flow, share, lanes.load(values, matrix + i * size + j, hint))
                lanes.store(rows, there + j, flow)
                mass += lanes.total(flow)
        else:
            for j in range(size):
                rows[there + j] = 0.0
            for i in range(size):
                share, row = rows[here + i] * values[weights + i * stride], matrix + i * size
                for j in range(size):
                    rows[there + j] += share * values[row + j]
            for j in range(size):
                mass += rows[there + j]
        rows[here + size] = 1.0
        if not mass > 1e-15 or time == last:  # a division at every step would hold up the next
            if not mass > 1e-300:
                return -math.inf
            rows[here + size] = inverse = 1.0 / mass
            total += math.log(mass)
            for j in range(size):
                rows[there + j] *= inverse
    return total


@_compiled
def _backward(
    values: np.ndarray,
    letters: np.ndarray,
    codes: np.ndarray,
    size: int,
    rows: np.ndarray,
    future: np.ndarray,
    gradient: np.ndarray,
    hint: tuple,
) -> bool:
    """Carry the derivative in the filtered law, ``future[:size]``, back over ``codes``. The rest is scratch space.

    Returns whether it stayed below ``LARGEST``.
    """
    size = _known(size, hint)
    width = size + uint64(1)
    for time in range(len(codes) - 1, -1, -1):
        code, here = codes[uint64(time)], uint64(time) * width
        weights, stride, matrix = letters[code, 0], letters[code, 1], letters[code, 2]
        whole = 0.0
        for j in range(lanes.pieces(size, hint)):
            scaled = lanes.added(lanes.zeros(hint), rows[here + size], lanes.load(future, j, hint))
            lanes.store(future, size + j, scaled)
            whole += lanes.total(scaled)
        if whole > LARGEST:
            return False
        for i in range(size):
            weight = values[weights + i * stride]
            onward = _returned(values, gradient, matrix + i * size, rows[here + i] * weight, future, size, size, hint)
            if stride:
                gradient[weights + i * stride] += rows[here + i] * onward
            future[i] = weight * onward
    return True


@_compiled
def forward_backward(
    values: np.ndarray,
    letters: np.ndarray,
    codes: np.ndarray,
    sequences: np.ndarray,
    weights: np.ndarray,
    segment: int,
    rows: np.ndarray,
    checkpoints: np.ndarray,
    future: np.ndarray,
    gradient: np.ndarray,
    hint: tuple,
) -> float:
    """The weighted log-likelihood of ``sequences``, each a row (first code, end, place of the start, states).

    A sequence is filtered a ``segment`` at a time, and again from its checkpoints on the way back, so that memory
    does not grow with its length. A ``hint`` longer than 1 has an item for each state: its length is part of its
    type, so the loops are compiled for that size. Minus infinity means that the data are impossible, or that
    rescaling cannot be trusted on them.
    """
    total = 0.0
    for k in range(len(sequences)):
        first, end, start, size = sequences[k, 0], sequences[k, 1], sequences[k, 2], sequences[k, 3]
        pieces, states = (end - first + segment - 1) // segment, uint64(size)
        for i in range(size):
            checkpoints[0, i], future[i] = values[start + i], weights[k]
        for turn in range(2 * pieces - 1):
            piece = min(turn, 2 * pieces - 2 - turn)
            part = codes[first + piece * segment : min(end, first + (piece + 1) * segment)]
            for i in range(size):
                rows[i] = checkpoints[piece, i]
            logarithm = _forward(values, letters, part, states, rows, hint)
            if logarithm == -math.inf:
                return logarithm
            if turn < pieces:
                total += weights[k] * logarithm
                for i in range(size):
                    checkpoints[piece + 1, i] = rows[len(part) * (size + 1) + i]
            if turn >= pieces - 1 and not _backward(values, letters, part, states, rows, future, gradient, hint):
                return -math.inf
        for i in range(size):
            gradient[start + i] += future[i]
    return total


@_compiled
def multiply_words(values: np.ndarray, letters: np.ndarray, words: np.ndarray, scales: np.ndarray, hint: tuple) -> None:
    """Fill in the matrix of each word (own letter, left letter, right letter, states), divided by its sum."""
    for k in range(len(words)):
        own, left, right, size = letters[words[k, 0], 2], words[k, 1], words[k, 2], _known(words[k, 3], hint)
        for i in range(size):
            weight = values[letters[left, 0] + i * letters[left, 1]]
            for middle in range(size):
                share = weight * values[letters[left, 2] + i * size + middle]
                share *= values[letters[right, 0] + middle * letters[right, 1]]
                row, target = letters[right, 2] + middle * size, own + i * size
                for j in range(lanes.pieces(size, hint)):
                    so_far = lanes.load(values, target + j, hint)
                    lanes.store(values, target + j, lanes.added(so_far, share, lanes.load(values, row + j, hint)))
        scale = 1e-300
        for place in range(own, own + size * size):
            scale += values[place]
        scales[k], inverse = scale, 1.0 / scale
        for place in range(own, own + size * size):
            values[place] *= inverse


@_compiled
def differentiate_words(
    values: np.ndarray, letters: np.ndarray, words: np.ndarray, scales: np.ndarray, gradient: np.ndarray, hint: tuple
) -> None:
    """Pass the derivative in each word's matrix on to its two letters. The scales count as constants."""
    for k in range(len(words) - 1, -1, -1):
        own, left, right, size = letters[words[k, 0], 2], words[k, 1], words[k, 2], _known(words[k, 3], hint)
        inverse = 1.0 / scales[k]
        for place in range(own, own + size * size):
            gradient[place] *= inverse
        for i in range(size):
            first = letters[left, 0] + i * letters[left, 1]
            for middle in range(size):
                move, second = letters[left, 2] + i * size + middle, letters[right, 0] + middle * letters[right, 1]
                row, source = letters[right, 2] + middle * size, own + i * size
                share = values[first] * values[move] * values[second]
                onward = _returned(values, gradient, row, share, gradient, source, size, hint)
                gradient[first] += onward * values[move] * values[second]
                gradient[move] += onward * values[first] * values[second]
                gradient[second] += onward * values[first] * values[move]
