"""Every subspace's dimension and a family's generators, against one modular rank; and the memory of a large model."""

import numpy as np

import hmmident as hi
from benchmarks.timing import cpu_time, under, within
from hmmident.algebra.rational import QQ


def stochastic(weights):
    return QQ.array(weights) / QQ.array(weights.sum(axis=1, keepdims=True))


def general(states, symbols=3, initial=None, zeros=0.0, copies=0):
    """Y-indexed matrices with a share of zeros, or with some states that copy the first."""
    rng = np.random.default_rng(states)
    weights = rng.integers(1, 97, (states, symbols * states)) * (rng.random((states, symbols * states)) >= zeros)
    weights[states - copies :] = weights[0]
    return hi.IndexedHMM(stochastic(weights).reshape(states, symbols, states).swapaxes(0, 1), initial)


def independent(states, symbols=3, copies=0):
    rng = np.random.default_rng(states)
    parts = [rng.integers(1, 97, (states, width)) for width in (states, symbols)]
    for part in parts:
        part[states - copies :] = part[0]
    return hi.HMM(*map(stochastic, parts))


def analyse(model):
    spaces = hi.subspaces(model)
    dimensions = [space.dimension for space in (spaces.N, spaces.N2, spaces.N2P, spaces.NP, spaces.indistinguishable)]
    assert None not in dimensions and hi.exponential_family(model).dimension == spaces.dimension


def rows():
    analyse(general(2))
    models = {
        "regular": general(30),
        "regular, fixed start": general(30, initial=["1/30"] * 30),
        "3 redundant states": general(30, copies=3),
        "30% zeros": general(30, zeros=0.3),
        "5% zeros": general(30, zeros=0.05),
        "30% zeros and a redundant state": general(30, zeros=0.3, copies=1),
        "regular HMM": independent(30),
        "HMM with a redundant state": independent(30, copies=1),
        "HMM with 10 redundant states": independent(30, copies=10),
    }
    for name, model in models.items():
        for arithmetic, form in (("exact", model), ("floats", model.floating())):
            job = f"Subspaces and generators, 30 states, 3 symbols: {name}, {arithmetic}"
            yield within(job, cpu_time(lambda form=form: analyse(form), repeats=3), 10)
    code = "from benchmarks.bench_generators import analyse, general; analyse(general(100))"
    yield under("Subspaces and generators, 100 states, 3 symbols: regular, exact", code, 1000)
