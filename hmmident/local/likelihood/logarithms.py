"""Forward-backward on logarithms, for data on which rescaled probabilities would lose a state that matters.

That happens only in chains with zeros: a state that cannot be re-entered may fall 10^300 times behind and still win.
The layout is that of ``kernels``, whose loops are about ten times faster.
"""

import math

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, error_model="numpy")


def spelled_out(codes: np.ndarray, sequences: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes and the sequences with letters in place of words, whose matrices may have underflowed."""
    halves, sequences = np.full((int(codes.max()) + 1, 2), -1, dtype=np.int32), sequences.copy()
    words = words[words[:, 0] < len(halves)]
    halves[words[:, 0]], codes = words[:, 1:3], codes.astype(np.int32)
    while len(places := np.flatnonzero(halves[codes, 0] >= 0)):
        left, right = halves[codes[places]].T
        codes[places] = left
        codes = np.insert(codes, places + 1, right)
        sequences[:, :2] += np.searchsorted(places, sequences[:, :2])
    return codes, sequences


@_compiled
def _forward(logs: np.ndarray, letters: np.ndarray, codes: np.ndarray, size: int, rows: np.ndarray) -> float:
    """Filter ``codes`` from the first row of ``rows``. Each row's largest is 0; the sum of the shifts is returned."""
    total = 0.0
    for time in range(len(codes)):
        weights, stride, matrix = letters[codes[time], 0], letters[codes[time], 1], letters[codes[time], 2]
        shift = -math.inf
        for j in range(size):
            flow = -math.inf
            for i in range(size):
                term = rows[time, i] + logs[weights + i * stride] + logs[matrix + i * size + j]
                if term > flow + 40:
                    flow = term
                elif term > flow - 40:
                    flow = max(flow, term) + math.log1p(math.exp(-abs(flow - term)))
            rows[time + 1, j], shift = flow, max(shift, flow)
        if not shift > -math.inf:
            return -math.inf
        for j in range(size):
            rows[time + 1, j] -= shift
        rows[time, size] = shift
        total += shift
    return total


@_compiled
def _backward(
    logs: np.ndarray,
    letters: np.ndarray,
    codes: np.ndarray,
    size: int,
    rows: np.ndarray,
    visits: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Share the expected ``visits[:size]`` to each state among those before it. The rest is scratch space."""
    for time in range(len(codes) - 1, -1, -1):
        weights, stride, matrix = letters[codes[time], 0], letters[codes[time], 1], letters[codes[time], 2]
        for j in range(size):
            visits[size + j], visits[j] = visits[j], 0.0
        for i in range(size):
            here = rows[time, i] + logs[weights + i * stride] - rows[time, size]
            for j in range(size):
                term = here + logs[matrix + i * size + j] - rows[time + 1, j]
                if visits[size + j] > 0 and term > -700:
                    moves = visits[size + j] * math.exp(term)
                    counts[matrix + i * size + j] += moves
                    visits[i] += moves
            counts[weights + i * stride] += visits[i]


def expected_counts(
    logs: np.ndarray, letters: np.ndarray, codes: np.ndarray, sequences: np.ndarray, weights: np.ndarray, segment: int
) -> tuple[float, np.ndarray]:
    """The weighted log-likelihood, and its derivative in ``logs``: how often each value is expected to be used."""
    counts, size, longest = np.zeros(len(logs)), int(sequences[:, 3].max()), int(np.diff(sequences[:, :2]).max())
    work = np.empty((segment + 1, size + 1)), np.empty((longest // segment + 2, size)), np.empty(2 * size)
    return _counted(logs, letters.view(np.int64), codes, sequences, weights, *work, counts), counts


@_compiled
def _counted(
    logs: np.ndarray,
    letters: np.ndarray,
    codes: np.ndarray,
    sequences: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    checkpoints: np.ndarray,
    visits: np.ndarray,
    counts: np.ndarray,
) -> float:
    total, segment = 0.0, len(rows) - 1
    for k in range(len(sequences)):
        first, end, start, size = sequences[k, 0], sequences[k, 1], sequences[k, 2], sequences[k, 3]
        pieces = (end - first + segment - 1) // segment
        for i in range(size):
            checkpoints[0, i] = logs[start + i]
        for turn in range(2 * pieces - 1):
            piece = min(turn, 2 * pieces - 2 - turn)
            part = codes[first + piece * segment : min(end, first + (piece + 1) * segment)]
            for i in range(size):
                rows[0, i] = checkpoints[piece, i]
            shifts = _forward(logs, letters, part, size, rows)
            if shifts == -math.inf:
                return shifts
            if turn < pieces:
                total += weights[k] * shifts
                for i in range(size):
                    checkpoints[piece + 1, i] = rows[len(part), i]
            if turn == pieces - 1:
                mass = 0.0
                for i in range(size):
                    mass += math.exp(rows[len(part), i])
                for i in range(size):
                    visits[i] = weights[k] * math.exp(rows[len(part), i]) / mass
                total += weights[k] * math.log(mass)
            if turn >= pieces - 1:
                _backward(logs, letters, part, size, rows, visits, counts)
        for i in range(size):
            counts[start + i] += visits[i]
    return total
