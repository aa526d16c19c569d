"""Fitting, against hmmlearn's CategoricalHMM with its faster implementation, "scaling"."""

import logging
import time

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import hmmident as hi
from benchmarks.timing import Row, cpu_time, faster, seconds, under
from hmmident.em.estimation import search
from hmmident.em.estimation.baum_welch import BaumWelch
from hmmident.em.estimation.problem import Problem
from hmmident.local.likelihood.data import read_samples
from hmmident.local.likelihood.unknowns import chart_of

logging.getLogger("hmmlearn").setLevel(logging.ERROR)

MEMORY = """
import numpy as np, hmmident as hi
rng = np.random.default_rng(0)
model = hi.HMM(0.9 * np.eye(10) + 0.01, rng.dirichlet(np.ones({symbols}), 10))
data = np.concatenate([model.sample(10**6, rng=rng) for _ in range(10)])
hi.fit(model, data, starts=1, max_iterations=2, standard_errors=False, rng=0)
"""


def sticky(states, symbols, seed):
    rng = np.random.default_rng(seed)
    moves = 0.95 * np.eye(states) + 0.05 * rng.dirichlet(np.ones(states), states)
    return hi.HMM(moves, rng.dirichlet(np.ones(symbols), states), np.ones(states) / states)


def free(states, symbols):
    return hi.HMM([["*"] * states] * states, [["*"] * symbols] * states, ["*"] * states)


def peer(states, symbols, seed, iterations=1000, tolerance=1e-2):
    return CategoricalHMM(
        states, n_features=symbols, n_iter=iterations, tol=tolerance, implementation="scaling", random_state=seed
    )


def timed(job):
    started = time.process_time()
    answer = job()
    return time.process_time() - started, answer


def per_iteration(states, symbols):
    """Ours is the mean of 20 iterations with reading and coding the data counted in."""
    model = sticky(states, symbols, 0)
    data = model.sample(10**6, rng=0)

    def twenty():
        chart = chart_of(sticky(states, symbols, 1))
        steps = BaumWelch(Problem(chart, read_samples(chart.model, data, None, None, None)))
        return steps.run(chart.given, 20, 0.0).evaluations

    hi.fit(model, data[:200_000], starts=1, max_iterations=0, standard_errors=False)  # compiles for this size
    ours, evaluations = timed(twenty)
    theirs = cpu_time(lambda: peer(states, symbols, 0, 2, -np.inf).fit(data[:, None])) / 2
    job = f"Baum-Welch iteration, {states} states, {symbols} symbols, 10^6 observations"
    return faster(job, ours / evaluations, "hmmlearn", theirs, 4)


def time_to_reach(model, data, level):
    """The default fit, interrupted as by Ctrl-C once its best point is at ``level``."""
    watch = search.Search._watch

    def interrupting(self, candidate):
        watch(self, candidate)
        if candidate.value >= level:
            reached.append(time.process_time())
            raise KeyboardInterrupt

    reached, started = [], time.process_time()
    search.Search._watch = interrupting
    try:
        hi.fit(model, data, rng=0)
    finally:
        search.Search._watch = watch
    return reached[0] - started if reached else np.inf


def whole_fits(states, symbols, length, seeds):
    """Totals over several chains, since the length of the peer's one run varies widely."""
    ours = reaching = theirs = 0.0
    margins = []
    for seed in seeds:
        model = sticky(states, symbols, seed)
        data = model.sample(length, rng=seed)
        spent, fitted = timed(lambda data=data, seed=seed: peer(states, symbols, seed).fit(data[:, None]))
        theirs += spent
        reaching += time_to_reach(free(states, symbols), data, fitted.score(data[:, None]))
        spent, found = timed(lambda data=data: hi.fit(free(states, symbols), data, rng=0))
        ours += spent
        margins.append(found.log_likelihood - model.log_probability(data))
    name = f"{len(seeds)} sticky chain{'s' * (len(seeds) > 1)} of {states} states, {length:,} observations"
    yield faster(f"Reach the peer's final log-likelihood, {name}", reaching, "hmmlearn", theirs, 20)
    yield faster(f"Default fit with restarts and standard errors, {name}", ours, "hmmlearn, one run", theirs, 5)
    yield Row(
        f"Log-likelihood above the true model's, least of {name}",
        f"{min(margins):+.1f}",
        "",
        "",
        "0",
        min(margins) >= 0,
    )


def rows():
    hi.fit(free(2, 4), sticky(2, 4, 0).sample(5000, rng=0), rng=0)
    for states, symbols in ((3, 4), (10, 8), (30, 30)):
        yield per_iteration(states, symbols)
    for length in (10**4, 10**5, 10**6):
        yield from whole_fits(3, 4, length, range(5))
    yield from whole_fits(10, 8, 10**5, range(1))
    for symbols in (8, 1000):
        yield under(f"Fit on 10^7 observations, 10 states, {symbols:,} symbols", MEMORY.format(symbols=symbols), 500)
    model = hi.HMM([[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]])
    yield Row("Information to 1%, 2 states", seconds(cpu_time(lambda: hi.information(model, rng=0))), "", "", "", True)
