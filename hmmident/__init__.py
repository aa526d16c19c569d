"""Equivalence, minimization and identifiability of hidden Markov models."""

from importlib import import_module
from typing import Any

from hmmident.errors import HmmidentError, InfeasibleError, ModelError, UndecidedError

__version__ = "0.1.0"

# Each name is imported on first use: a short command must not wait for SciPy, SymPy or numba.
_HOMES = {
    "HMM": "models",
    "Cohorts": "models",
    "IndexedHMM": "models",
    "Model": "models",
    "TimeVaryingHMM": "models",
    "align": "equivalence.align",
    "batch": "local.batch",
    "builders": None,
    "combinations": "local.combinations",
    "compare": "equivalence.comparing.compare",
    "conditions": "equivalence.conditions",
    "convert": "io",
    "divergence_rate": "local.divergence",
    "em": None,
    "entropy_rate": "local.divergence",
    "exponential_family": "local.families",
    "fit": "em.estimation",
    "geometry": None,
    "identifiability": "local.identifiability",
    "independent_type": "equivalence.independent",
    "information": "local.information",
    "io": None,
    "load": "loading",
    "marginal_divergence": "local.divergence",
    "minimize": "equivalence.minimizing.minimize",
    "mixtures": None,
    "plot": None,
    "singular_locus": "local.locus",
    "structure": "equivalence.minimizing.structure",
    "subspaces": "local.subspaces",
    "symmetries": "equivalence.symmetries.group",
    "testing": None,
}

__all__ = ["HmmidentError", "InfeasibleError", "ModelError", "UndecidedError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hmmident' has no attribute {name!r}")
    module = import_module(f"hmmident.{_HOMES[name] or name}")
    globals()[name] = getattr(module, name) if _HOMES[name] else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
