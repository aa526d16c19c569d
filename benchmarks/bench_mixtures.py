"""Certified KL divergence of normal mixtures against SciPy's adaptive quadrature, both asked for 1e-10."""

import math

import numpy as np
from scipy.integrate import quad

from benchmarks.timing import cpu_time, faster
from hmmident.mixtures import Mixture, kl_divergence

GAP = 1e-10
SEVEN = ([0.05, 0.1, 0.2, 0.2, 0.05, 0.3, 0.1], [-5, -2, 5, 10, 15, 25, 30], [1, 0.5, 0.3, 0.5, 0.4, 0.5, 2])
NINE = ([0.1] * 4 + [0.2] + [0.1] * 4, list(range(-16, 17, 4)), [0.5, 0.2] * 4 + [0.5])


def random_parameters(rng, size):
    return rng.dirichlet(np.ones(size)), rng.normal(0, 10, size), rng.uniform(0.2, 2, size)


def log_density(weights, means, sds):
    """The fastest plain form: scipy.stats and scipy.special.logsumexp would slow the peer down several times."""
    heights, rates = np.log(weights / sds) - math.log(2 * math.pi) / 2, 0.5 / sds**2
    return lambda x: np.logaddexp.reduce(heights - rates * (x - means) ** 2)


def with_quad(first, second):
    first, second = np.array(first), np.array(second)
    log_f, log_g = log_density(*first), log_density(*second)

    def integrand(x):
        own = log_f(x)
        return math.exp(own) * (own - log_g(x))

    start, stop = (first[1] - 10 * first[2]).min(), (first[1] + 10 * first[2]).max()
    points = [mean for mean in (*first[1], *second[1]) if start < mean < stop]
    return quad(integrand, start, stop, points=points, epsabs=GAP, epsrel=0, limit=5000)[0]


def with_bounds(first, second):
    return kl_divergence(Mixture.normal(*first), Mixture.normal(*second), gap=GAP)


def compared(job, first, second):
    bounds = with_bounds(first, second)
    assert bounds.converged and abs(bounds.value - with_quad(first, second)) < 1e-8
    ours, peer = cpu_time(lambda: with_bounds(first, second)), cpu_time(lambda: with_quad(first, second))
    return faster(f"KL of normal mixtures to 1e-10, {job}", ours, "scipy quad with breakpoints", peer, 20)


def rows():
    rng = np.random.default_rng(0)
    yield compared("7 and 9 components", SEVEN, NINE)
    yield compared("7 and 9 random components", random_parameters(rng, 7), random_parameters(rng, 9))
    yield compared("200 random components each", random_parameters(rng, 200), random_parameters(rng, 200))
