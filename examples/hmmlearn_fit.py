"""Fit one data set twice with hmmlearn, and ask hmmident what the fits are worth.

The two fits are saved in the current folder, as weather_fit.json and weather_refit.json.
"""

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import hmmident as hi

truth = hi.HMM([[0.9, 0.1], [0.25, 0.75]], [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
data = truth.sample(2000, rng=0).reshape(-1, 1)


def fitted(order):
    estimator = CategoricalHMM(2, n_iter=2000, tol=1e-11, init_params="", implementation="scaling")
    estimator.startprob_ = np.array([0.5, 0.5])
    estimator.transmat_ = np.array([[0.8, 0.2], [0.2, 0.8]])
    estimator.emissionprob_ = np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]])[order]
    return estimator.fit(data)


first, second = fitted([0, 1]), fitted([1, 0])
print(hi.identifiability(first), end="\n\n")
print(hi.compare(first, second, tolerance=1e-6), end="\n\n")
print(hi.align(second, first))

assert hi.compare(first, second, tolerance=1e-6).relabelling == (1, 0)
hi.convert(first).save("weather_fit.json")
hi.convert(second).save("weather_refit.json")
