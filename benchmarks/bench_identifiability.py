"""Identifiability: against a SymPy Jacobian on a small model, and against one modular rank on large ones."""

import time
from itertools import product

import numpy as np

import hmmident as hi
from benchmarks.timing import cpu_time, faster, within

_ENOUGH_WORDS = (0, 1, 2, 3, 4, 5, 6, 7, 8)


def _named(prefix, height, width, form="{}"):
    return [[form.format(f"{prefix}{i}_{j}") for j in range(width - 1)] + ["*"] for i in range(height)]


def _first_call(build, rank):
    """The least time over fresh models, so that nothing is served from a model's caches."""

    def once():
        model, started = build(), time.process_time()
        assert hi.identifiability(model).rank == rank
        return time.process_time() - started

    return min(once() for _ in range(3))


def _sympy_jacobian(states, length):
    """The textbook method: differentiate words' probabilities, and take the rank at a rational point.

    It is given a head start: just as many words as there are parameters, known to be enough.
    """
    import sympy

    def stochastic(prefix, width):
        rows = [sympy.symbols(f"{prefix}{i}_:{width - 1}") for i in range(states)]
        return sympy.Matrix([[*row, 1 - sum(row)] for row in rows])

    transition, emission = stochastic("t", states), stochastic("e", 2)
    balance = sympy.eye(states) - transition
    weights = sympy.Matrix([[balance.minor(k, k) for k in range(states)]])
    letters = [sympy.diag(*emission[:, y]) * transition for y in range(2)]
    rows = [weights / sum(weights)]
    for _ in range(length):
        rows = [row * letter for row, letter in product(rows, letters)]
    unknowns = sorted(transition.free_symbols | emission.free_symbols, key=str)
    point = {unknown: sympy.Rational(1 + k * k % 23, 53) for k, unknown in enumerate(unknowns)}
    assert sympy.Matrix([sum(rows[k]) for k in _ENOUGH_WORDS]).jacobian(unknowns).xreplace(point).rank() == states**2


def _fitted(states, split=False):
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(states), states), rng.dirichlet(np.ones(2), states)
    if split:
        transition[-1, :-2], emission[-1] = transition[-2, :-2], emission[-2]
        transition[-1, -2:] = transition[-2, :-3:-1]
    return hi.HMM(transition, emission)


def _indexed(states):
    rows = np.random.default_rng(0).dirichlet(np.ones(2 * states), states)
    return hi.IndexedHMM(rows.reshape(states, 2, states).swapaxes(0, 1))


def rows():
    small = _first_call(lambda: hi.HMM(_named("t", 3, 3), _named("e", 3, 2)), 9)
    peer = cpu_time(lambda: _sympy_jacobian(3, 5), repeats=1)
    yield faster("`identifiability`, 3 states, 2 symbols", small, "SymPy Jacobian of 9 words", peer, 1000)
    start, visible = ["*"] * 30, np.eye(2, dtype=int)[np.arange(32) % 2]
    jobs = [
        ("989 named parameters", lambda: hi.HMM(_named("t", 30, 30), _named("e", 30, 4), start), 989, 5),
        (
            "989 on a logit scale",
            lambda: hi.HMM(_named("t", 30, 30, "expit({})/30"), _named("e", 30, 4), start),
            989,
            5,
        ),
        ("992 named, of rank 512", lambda: hi.HMM(_named("t", 32, 32), visible), 512, 5),
        ("990 named, of rank 989", lambda: hi.HMM(_named("t", 30, 30, "s*{}"), _named("e", 30, 4), start), 989, 5),
        ("fitted, 200 states (40,000 parameters)", lambda: _fitted(200), 40_000, 5),
        ("the same with a split state", lambda: _fitted(200, split=True), 39_800, 5),
        ("fitted Y-indexed, 200 states (79,800 parameters)", lambda: _indexed(200), 40_000, 5),
        ("Cormack-Jolly-Seber, 30 occasions, rank only", lambda: hi.builders.cormack_jolly_seber(30), 57, 10),
        ("multi-state, 4 sites, 10 occasions, rank only", lambda: hi.builders.multistate(4, 10), 176, 10),
    ]
    for job, build, rank, target in jobs:
        yield within(f"`identifiability`, {job}", _first_call(build, rank), target)
