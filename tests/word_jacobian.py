"""The Jacobian of all words' probabilities modulo a prime, by brute force, and small models that are often singular."""

from fractions import Fraction

import numpy as np
from flint import nmod_mat

import hmmident as hi
from tests.planted import dense, split_past, sticky, stochastic

PRIME = 67108859


def residues(array):
    array = np.asarray(array, dtype=object)
    flat = [x.numerator * pow(x.denominator, -1, PRIME) % PRIME for x in map(Fraction, array.ravel())]
    return np.array(flat, dtype=np.int64).reshape(array.shape)


def matrix(rows):
    return nmod_mat(*rows.shape, rows.ravel().tolist(), PRIME)


def to_array(found):
    return np.array([int(x) for x in found.entries()], dtype=np.int64).reshape(found.nrows(), found.ncols())


def rank(*parts):
    return matrix(np.concatenate(parts) % PRIME).rank()


def kernel(rows):
    basis, nullity = matrix(rows % PRIME).nullspace()
    return to_array(basis).T[:nullity]


def flat(function):
    """An array like joint, or a pair, as one row."""
    return np.concatenate([np.ravel(part) for part in (function if isinstance(function, tuple) else [function])])


class Oracle:
    """Everything is indexed by all entries of the model, the zeros too."""

    def __init__(self, model):
        self.model, self.size, self.joint = model, model.size, residues(model.joint)
        letters, size = self.joint.shape[:2]
        self.independent = isinstance(model, hi.HMM)
        self.entries = residues(flat((model.transition, model.emission) if self.independent else model.joint))
        units = np.eye(len(self.entries), dtype=np.int64)
        if self.independent:
            moves, emits = (
                units[:, : size**2].reshape(-1, 1, size, size),
                units[:, size**2 :].reshape(-1, size, letters),
            )
            self.changes = moves * residues(model.emission).T[:, :, None]
            self.changes += emits.swapaxes(1, 2)[..., None] * residues(model.transition)
            sums = np.hstack([moves.sum(axis=(1, 3)), emits.sum(axis=2)])
        else:
            self.changes = units.reshape(-1, letters, size, size)
            sums = self.changes.sum(axis=(1, 3))
        self.sums = sums.T
        self.stochastic = kernel(np.vstack([self.sums, units[self.entries == 0]]))

    def jacobian(self, length=None):
        """One row for each word of this length, valid along directions that keep the rows' sums."""
        rows, slopes = residues(self.model.initial)[None], np.zeros((len(self.entries), 1, self.size), dtype=np.int64)
        if self.model.stationary:
            balance = np.eye(self.size, dtype=np.int64) - self.joint.sum(axis=0) + rows
            slopes = rows @ self.changes.sum(axis=1) % PRIME @ to_array(matrix(balance % PRIME).inv()) % PRIME
        for _ in range(2 * self.size - 1 if length is None else length):
            slopes = (slopes[:, None] @ self.joint + rows @ self.changes).reshape(len(slopes), -1, self.size) % PRIME
            rows = (rows @ self.joint).reshape(-1, self.size) % PRIME
        return slopes.sum(axis=2).T % PRIME

    def invisible(self):
        if not len(self.stochastic):
            return self.stochastic
        return kernel(self.jacobian() @ self.stochastic.T % PRIME) @ self.stochastic % PRIME

    def dimension(self):
        return len(self.stochastic) - len(self.invisible())

    def trivial(self):
        """N in the m-representation, and for an HMM the pairs that are the zero function."""
        letters, eye = len(self.joint), np.eye(self.size, dtype=np.int64)
        steps = [np.ones_like(eye), *(f - f[:, None] for f in eye)]
        if not self.independent:
            return np.array([np.tile(step.ravel(), letters) for step in steps]) * self.entries % PRIME
        rows = [np.append(step, np.zeros(self.size * letters, dtype=np.int64)) for step in steps]
        return np.vstack([rows, self.sums[: self.size] - self.sums[self.size :]]) * self.entries % PRIME

    def rows(self, functions):
        return np.array([residues(flat(f)) for f in functions], dtype=np.int64).reshape(-1, len(self.entries))


def _weights(rng, shape, zeros):
    weights = rng.integers(1, rng.choice([2, 3, 9]), shape, endpoint=True) * (rng.random(shape) >= zeros)
    weights[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] += ~weights.any(axis=1)
    if rng.random() < 0.4:
        weights[rng.integers(shape[0])] = weights[0]
    return weights


def small_model(rng, largest=3, letters=3):
    """Either type and either start; often with zeros, equal rows, proportional columns or transient states."""
    size, letters = int(rng.integers(2, largest + 1)), int(rng.integers(2, letters + 1))
    zeros = rng.choice([0, 0, 0.2, 0.5])
    independent = rng.random() < 0.5
    weights = _weights(rng, (size, size if independent else letters * size), zeros)
    if rng.random() < 0.25:
        weights[:, size - 1 :: size] = 2 * weights[:, ::size]
        weights[~weights.any(axis=1)] = 1
    rows, emission = stochastic(weights), stochastic(_weights(rng, (size, letters), zeros))
    parts = (rows, emission) if independent else (rows.reshape(size, letters, size).swapaxes(0, 1),)
    kind, start = (hi.HMM if independent else hi.IndexedHMM), stochastic(_weights(rng, (1, size), 0.4))[0]
    try:
        return kind(*parts, "stationary" if rng.random() < 0.5 else start)
    except hi.ModelError:
        return kind(*parts, start)


def small_models(seed, number, **options):
    rng = np.random.default_rng(seed)
    return [small_model(rng, **options) for _ in range(number)]


def near_singular_points():
    """Regular models with two rows of the transition matrix a few ten-thousandths apart, and redundant sticky ones."""
    for seed in range(8):
        rng = np.random.default_rng(seed)
        model = dense(rng, 3, 3)
        model.transition[1] = model.transition[0] + np.array([Fraction(k, 10**4) for k in (11, -3, -8)])
        yield model
        yield split_past(rng, sticky(rng, 2, 3, Fraction(4, 5)))


def assert_is_basis(oracle, generators):
    rows = oracle.rows(generators) * oracle.entries
    assert len(rows) == oracle.dimension()
    assert rank(oracle.invisible(), oracle.trivial(), rows) == np.count_nonzero(oracle.entries)
