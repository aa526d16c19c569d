"""What a chain's moves imply, with derivatives: its stationary law, and its transitions over spans of time."""

import math
from collections.abc import Callable

import numpy as np

from hmmident.algebra.chains import stationary_law

NEGLIGIBLE = 1e-30
"""Stands for an unknown probability or rate that has reached zero, so that its logarithm stays finite."""

_TERMS = 18


def stationary(moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stationary law of a transition matrix or a generator, and its response: ``d law = law @ d moves @ response``.

    Raises ``ZeroDivisionError`` or ``LinAlgError`` if the law is not unique.

    >>> stationary(np.array([[0.9, 0.1], [0.3, 0.7]]))[0].round(12).tolist()
    [0.75, 0.25]
    """
    size = len(moves)
    balance = -moves
    balance.flat[:: size + 1] = 0
    balance.flat[:: size + 1] = exits = -balance.sum(axis=1)
    level = exits.max() / size or 1.0
    response = np.linalg.inv(balance + level)
    law = level * response.sum(axis=0)
    if law.min() < 1e-4 * level * np.abs(response).max():  # the inverse has lost the small entries
        law = stationary_law(np.where(moves > NEGLIGIBLE, moves, 0.0))
    return law, response


def transitions(rates: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """``exp(rates * span)`` for each span, and the map from a derivative in those to the one in ``rates``.

    Uniformization and squaring subtract nothing, and need no eigenvectors, which equal rates would not have.
    """
    size = len(rates)
    speed = float(-rates.diagonal().min()) or 1.0
    squarings = max(0, math.ceil(math.log2(speed * spans.max() + 1e-300))) + (size - 1).bit_length() // 2
    if squarings > 40:
        raise ZeroDivisionError("the rates are too fast for the times")
    jumps, means = rates / speed + np.eye(size), spans * (speed / 2**squarings)
    chances = np.cumprod(np.column_stack([np.exp(-means), means[:, None] / np.arange(1, _TERMS)]), axis=1)
    powers = [np.eye(size)]
    for _ in range(1, _TERMS):
        powers.append(powers[-1] @ jumps)
    squares = [(chances @ np.reshape(powers, (_TERMS, -1))).reshape(-1, size, size)]
    for _ in range(squarings):
        squares.append(squares[-1] @ squares[-1])

    def pull(gradient: np.ndarray) -> np.ndarray:
        for square in reversed(squares[:-1]):
            turned = np.ascontiguousarray(square.mT)
            gradient = gradient @ turned + turned @ gradient
        terms = (chances.T @ gradient.reshape(len(spans), -1)).reshape(-1, size, size)
        carried, total = np.zeros((size, size)), np.zeros((size, size))
        for k in range(_TERMS - 1, 0, -1):
            carried = terms[k] + carried @ jumps.T
            total += powers[k - 1].T @ carried
        return total / speed

    return squares[-1], pull
