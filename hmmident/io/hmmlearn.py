"""Models of hmmlearn."""

from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted
from hmmident.io import foreign
from hmmident.io.foreign import Spec
from hmmident.models import HMM


def from_hmmlearn(estimator: Any) -> HMM:
    """The model of a fitted estimator; for a variational one, the point estimate that its ``score`` uses.

    Tied and spherical covariances stay tied, as named parameters with values.

    >>> from hmmlearn.hmm import PoissonHMM
    >>> counts = PoissonHMM(2)
    >>> counts.startprob_, counts.transmat_, counts.lambdas_ = [1, 0], [[0.9, 0.1], [0.2, 0.8]], [[15], [26]]
    >>> from_hmmlearn(counts)
    <HMM: 2 states, emission laws, exact>
    """
    name = foreign.library_class(estimator, "hmmlearn", ["_compute_log_likelihood", "_compute_likelihood"])
    kind = name.removeprefix("Variational")
    if kind not in ("CategoricalHMM", "MultinomialHMM", "PoissonHMM", "GaussianHMM", "GMMHMM"):
        raise ModelError(f"hmmlearn's {name} cannot be converted: it is not a model with a known emission law.")
    transition = _fitted(estimator, "transmat_", 2)
    initial = _fitted(estimator, "startprob_", 1)
    if kind == "CategoricalHMM":
        return HMM(transition, _fitted(estimator, "emissionprob_", 2), initial)
    if kind == "MultinomialHMM":
        return foreign.multinomial(transition, _fitted(estimator, "emissionprob_", 2), initial, _trials(estimator))
    if kind == "PoissonHMM":
        laws = [foreign.each_channel("poisson", "rate", rates) for rates in _fitted(estimator, "lambdas_", 2)]
    else:
        laws = _gaussians(estimator) if kind == "GaussianHMM" else _mixtures(estimator)
    return foreign.with_laws(transition, laws, initial)


def _fitted(estimator: Any, attribute: str, axes: int | None) -> np.ndarray:
    if (values := getattr(estimator, attribute, None)) is None:
        raise ModelError(f"The {type(estimator).__name__} has no {attribute.lstrip('_')}. Fit it, or set that.")
    if axes is None:
        return np.asarray(values)
    return foreign.checked_array(attribute, values, axes, estimator.n_components)


def _trials(estimator: Any) -> Any:
    # Before 0.2.8, MultinomialHMM was the categorical model.
    trials = getattr(estimator, "n_trials", 1)
    if trials is None:
        raise ModelError("The MultinomialHMM has no n_trials. Set it, or use CategoricalHMM for single symbols.")
    if len(distinct := np.unique(trials)) != 1:
        raise ModelError("A MultinomialHMM whose n_trials varies between observations cannot be converted.")
    return distinct[0]


def _gaussians(estimator: Any) -> list[Spec]:
    # The public covars_ expands every type to full matrices, and to too many of them for a fitted spherical one.
    means, covariances = _fitted(estimator, "means_", 2), _fitted(estimator, "_covars_", None)
    return _normals(estimator.covariance_type, means, covariances, "", "emission")


def _mixtures(estimator: Any) -> list[Spec]:
    weights, means = _fitted(estimator, "weights_", 2), _fitted(estimator, "means_", 3)
    covariances = _fitted(estimator, "covars_", None)
    if covariances.shape[:1] != means.shape[:1]:
        raise ModelError(f"covars_ has the shape {covariances.shape}, but means_ has {means.shape}.")
    laws = []
    for state, parts in enumerate(zip(means, covariances, strict=True)):
        components = _normals(estimator.covariance_type, *parts, f"emission[{state}].", f"emission[{state}].components")
        laws.append(foreign.mixture(weights[state], components))
    return laws


def _normals(kind: str, means: np.ndarray, covariances: np.ndarray, owner: str, name: str) -> list[Spec]:
    """One normal law for each row of ``means``. ``owner`` and ``name`` begin the names of tied parameters."""
    size, width = means.shape
    shapes = {"spherical": (size,), "diag": (size, width), "tied": (width, width), "full": (size, width, width)}
    if kind == "spherical" and covariances.ndim == 2 and (covariances == covariances[:, :1]).all():
        covariances = covariances[:, 0]
    if covariances.shape != shapes.get(kind):
        raise ModelError(f"covars_ of shape {covariances.shape} do not suit the covariance_type {quoted(kind)}.")
    if kind == "tied":
        return [foreign.full_normal(mean, covariances, owner if size > 1 else None) for mean in means]
    if kind == "full":
        return [foreign.full_normal(*pair) for pair in zip(means, covariances, strict=True)]
    sds = foreign.standard_deviations(covariances)
    return [foreign.diagonal_normal(means[k], sds[k], f"{name}[{k}].sd" * (kind == "spherical")) for k in range(size)]
