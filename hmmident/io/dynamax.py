"""Parameters of the hidden Markov models of dynamax."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmmident.errors import ModelError
from hmmident.io import foreign
from hmmident.io.foreign import Spec, Tied
from hmmident.models import HMM


def _low_rank(name: str, means: np.ndarray, diagonal: np.ndarray, factors: np.ndarray) -> Spec:
    """A normal law with the covariance ``diag(diagonal) + factors @ factors.T``."""
    values = {f"{name}.diagonal[{i}]": x for i, x in enumerate(diagonal)}
    values |= {f"{name}.factors[{i},{r}]": x for (i, r), x in np.ndenumerate(factors)}

    def entry(i: int, j: int) -> str:
        terms = [f"{name}.factors[{min(i, j)},{r}]*{name}.factors[{max(i, j)},{r}]" for r in range(factors.shape[1])]
        return "+".join(terms + [f"{name}.diagonal[{i}]"] * (i == j))

    entries = [[entry(i, j) for j in range(len(means))] for i in range(len(means))]
    covariance = Tied(np.diag(diagonal) + factors @ factors.T, entries, values)
    return {"family": "multivariate_normal", "mean": means, "covariance": covariance}


def _mixture(normal: Callable[..., Spec]) -> Callable[..., Spec]:
    return lambda _, weights, means, spreads: foreign.mixture(weights, map(normal, means, spreads))


_LAWS: dict[str, tuple[dict[str, int], Callable[..., Spec]]] = {
    "Categorical": ({"probs": 3}, lambda _, rows: foreign.each_channel("categorical", "probabilities", rows)),
    "Bernoulli": ({"probs": 2}, lambda _, p: foreign.each_channel("bernoulli", "p", p)),
    "Poisson": ({"rates": 2}, lambda _, rates: foreign.each_channel("poisson", "rate", rates)),
    "Gaussian": ({"means": 2, "covs": 3}, lambda _, *parts: foreign.full_normal(*parts)),
    "DiagonalGaussian": ({"means": 2, "scale_diags": 2}, lambda _, *parts: foreign.diagonal_normal(*parts)),
    "SphericalGaussian": ({"means": 2, "scales": 1}, lambda name, m, sd: foreign.diagonal_normal(m, sd, f"{name}.sd")),
    "LowRankGaussian": ({"means": 2, "cov_diag_factors": 2, "cov_low_rank_factors": 3}, _low_rank),
    "GaussianMixture": ({"weights": 2, "means": 3, "covs": 4}, _mixture(foreign.full_normal)),
    "DiagonalGaussianMixture": ({"weights": 2, "means": 3, "scale_diags": 3}, _mixture(foreign.diagonal_normal)),
}
"""For each kind of emissions: its arrays with their numbers of axes, and a state's law from its name and its rows."""


def from_dynamax(parameters: Any, *, trials: int | None = None) -> HMM:
    """The model for the parameters that a dynamax HMM's ``initialize`` or ``fit_em`` returns.

    ``trials`` is the ``num_trials`` of a ``MultinomialHMM``, which its parameters do not hold.
    """
    name = foreign.library_class(parameters, "dynamax")
    if not (name.startswith("Params") and name.endswith("HMM")):
        raise ModelError(f"dynamax's {name} cannot be converted. Give the parameters of an HMM, as fit_em returns.")
    transition = foreign.checked_array("transition_matrix", parameters.transitions.transition_matrix, 2)
    initial = foreign.checked_array("initial.probs", parameters.initial.probs, 1)

    def array(key: str, axes: int) -> np.ndarray:
        return foreign.checked_array(f"emissions.{key}", getattr(parameters.emissions, key), axes, len(transition))

    kind = name.removeprefix("Params").removesuffix("HMM")
    if kind == "Multinomial":
        if trials is None:
            raise ModelError("dynamax's MultinomialHMM needs from_dynamax(parameters, trials=hmm.num_trials).")
        if (probabilities := array("probs", 3)).shape[1] > 1:
            raise ModelError("dynamax's MultinomialHMM cannot be converted with an emission_dim above 1.")
        return foreign.multinomial(transition, probabilities[:, 0], initial, trials)
    if kind == "SharedCovarianceGaussian":
        covariance = foreign.checked_array("emissions.cov", parameters.emissions.cov, 2)
        laws = [foreign.full_normal(means, covariance, "") for means in array("means", 2)]
    elif kind in _LAWS:
        keys, law = _LAWS[kind]
        rows = zip(*(array(key, axes) for key, axes in keys.items()), strict=True)
        laws = [law(f"emission[{state}]", *parts) for state, parts in enumerate(rows)]
    else:
        raise ModelError(f"dynamax's {kind}HMM cannot be converted: no emission family represents it.")
    return foreign.with_laws(transition, laws, initial)
