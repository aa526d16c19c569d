"""Planted models with known answers, and the oracle of enumerated words. Nothing here uses the package's algebra."""

from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

import hmmident as hi


class Planted(NamedTuple):
    """Arrays of ``Fraction``s."""

    transition: np.ndarray
    emission: np.ndarray
    initial: np.ndarray

    def exact(self, stationary=False, **options):
        return hi.HMM(self.transition, self.emission, "stationary" if stationary else self.initial, **options)

    def floating(self, stationary=False, dtype=float, decimals=None):
        arrays = [part.astype(dtype) if decimals is None else part.astype(dtype).round(decimals) for part in self]
        return hi.HMM(*arrays[:2], "stationary" if stationary else arrays[2], exact=False)


def stochastic(weights):
    weights = np.asarray(weights).astype(object)
    return np.frompyfunc(Fraction, 2, 1)(weights, weights.sum(axis=-1, keepdims=True))


def dense(rng, states, symbols, largest=97):
    shapes = (states, states), (states, symbols), (states,)
    return Planted(*(stochastic(rng.integers(1, largest, shape)) for shape in shapes))


def sticky(rng, states, symbols, stay=Fraction(19, 20)):
    model = dense(rng, states, symbols)
    return model._replace(transition=stay * np.eye(states, dtype=int) + (1 - stay) * model.transition)


def sparse(rng, states, symbols):
    """A ring with about one more edge for each state."""
    weights = np.roll(np.eye(states, dtype=int), 1, axis=1) * rng.integers(1, 97, states)
    weights[np.arange(states), rng.integers(states, size=states)] += rng.integers(1, 97, states)
    return dense(rng, states, symbols)._replace(transition=stochastic(weights))


def slow(rng, states, symbols):
    """Left to right, from the first state."""
    weights = np.diag(rng.integers(50, 97, states)) + np.diag(rng.integers(3, 12, states - 1), 1)
    return Planted(stochastic(weights), dense(rng, states, symbols).emission, stochastic(np.eye(states, dtype=int)[0]))


KINDS = {"dense": dense, "sticky": sticky, "sparse": sparse, "slow": slow}


def permuted(rng, model):
    order = rng.permutation(len(model.initial))
    return Planted(model.transition[np.ix_(order, order)], model.emission[order], model.initial[order])


def split(rng, model, state=None):
    """The same process with one state split in two that have the same future."""
    size = len(model.initial)
    state = int(rng.integers(size)) if state is None else state
    copies = [*range(size), state]
    rows = np.vstack([model.transition[copies], model.initial])[:, copies]
    shares = stochastic(rng.integers(1, 9, (size + 2, 2)))
    rows[:, [state, size]] *= shares
    return Planted(rows[:-1], model.emission[copies], rows[-1])


def mixed(rng, model):
    """The same process with one more state, whose future is a mixture of those of states 0 and 1."""
    weight = Fraction(int(rng.integers(1, 5)), 5)
    mixture = np.array([weight, 1 - weight])
    joint = model.emission.T[:, :, None] * model.transition
    joint = np.concatenate([joint, (mixture @ joint[:, :2])[:, None]], axis=1)

    def divert(rows):
        moved = np.minimum(rows[..., :1], rows[..., 1:2])
        return np.concatenate([rows[..., :2] - moved * mixture, rows[..., 2:], moved], axis=-1)

    return divert(joint), divert(model.initial)


def word_probabilities(model, length):
    """The probability of every word of at most ``length`` letters, from plain products."""
    rows = {(): np.array(model.initial)}
    for size in range(1, length + 1):
        for word in product(range(len(model.joint)), repeat=size):
            rows[word] = rows[word[:-1]] @ model.joint[word[-1]]
    return {word: row.sum() for word, row in rows.items()}


def split_past(rng, model, state=None):
    """The same process with one state split in two that have the same past and, on average, the old future."""
    size = len(model.initial)
    state = int(rng.integers(size)) if state is None else state
    row = model.transition[state]
    shift = row * stochastic(rng.integers(1, 9, size)) / 2
    shift = shift - row * shift.sum()
    rows = np.vstack([model.transition, row - shift, model.initial])
    rows[state] = row + shift
    rows = rows[:, [*range(size), state]]
    rows[:, [state, size]] /= 2
    return Planted(rows[:-1], model.emission[[*range(size), state]], rows[-1])
