"""A model of each kind, with data that have gaps, and the likelihood from the models' own word probabilities."""

import numpy as np

import hmmident as hi

MOVES = [[0.9, 0.1], [0.2, 0.8]]
TIMES = [0.5, 1, 2.2, 3, 5, 8]


def normal(mean, sd):
    return {"family": "normal", "mean": mean, "sd": sd}


def plane(mean, covariance):
    return {"family": "multivariate_normal", "mean": mean, "covariance": [[1, covariance], [covariance, 2]]}


def channels(p, rate):
    parts = [{"family": "binomial", "n": 3, "p": p}, {"family": "poisson", "rate": rate}, [p / 2, p / 2, 1 - p]]
    return {"family": "independent", "channels": [*parts, {"family": "exponential", "rate": rate}]}


def free(states, symbols, initial="stationary"):
    return hi.HMM([["*"] * states] * states, [["*"] * symbols] * states, initial)


_JOLLY_SEBER = hi.builders.cormack_jolly_seber(4)
ZOO = {
    "symbols": hi.HMM(MOVES, [[0.8, 0.1, 0.1], [0.1, 0.3, 0.6]]),
    "joint": hi.IndexedHMM([[[0.6, 0.1], [0, 0.1]], [[0.2, 0], [0.1, 0.1]], [[0, 0.1], [0.1, 0.6]]]),
    "mixture": hi.HMM(
        MOVES, [{"family": "mixture", "weights": [0.3, 0.7], "components": [normal(-5, 1), normal(0, 1)]}, normal(4, 1)]
    ),
    "plane": hi.HMM(MOVES, [plane([0, 0], 0.5), plane([3, 1], -0.5)], [0.4, 0.6]),
    "channels": hi.HMM(MOVES, [channels(0.25, 1), channels(0.75, 4)]),
    "rates": hi.HMM(
        rates=[[-0.2, 0.2, 0], [0, -0.2, 0.2], [0, 0, 0]],
        emission=[[0.9, 0.1, 0], [0.2, 0.8, 0], [0, 0, 1]],
        initial=[1, 0, 0],
    ),
    "links": hi.HMM(
        [["expit(a)", "*"], ["*", "expit(a+b)"]],
        [{"family": "poisson", "rate": "exp(c)"}, {"family": "poisson", "rate": "exp(c+d)"}],
        values={"a": 2, "b": -1, "c": 3, "d": 1},
    ),
    "steps": hi.TimeVaryingHMM([{"emission": [normal(0, 1), normal(2 + k, 1)]} for k in range(3)], [0.3, 0.7]),
    "cohorts": _JOLLY_SEBER.with_values(dict.fromkeys(_JOLLY_SEBER.parameters, 0.6)),
}


def data_of(model, sequences):
    """Sequences, and the other arguments of ``fit``."""
    rng, rows, cohorts = np.random.default_rng(0), [], []
    times = TIMES if model.cohorts[0].continuous_time else None
    for k, chain in enumerate(model.cohorts):
        drawn = chain.sample(chain.length or 6, sequences=sequences, times=times, rng=rng).astype(float)
        drawn[rng.random(drawn.shape) < 0.1] = np.nan
        rows, cohorts = rows + list(drawn), cohorts + [k] * sequences
    return rows, {"weights": rng.integers(1, 4, len(rows)), "cohorts": cohorts, "times": times}


def log_likelihood(model, rows, weights, cohorts, times):
    chains = model.at().cohorts
    terms = [chains[k].log_probability(row, times=times) for row, k in zip(rows, cohorts, strict=True)]
    return float(np.dot(weights, terms))
