"""Equivalence, minimization and identifiability of hidden Markov models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hmmident.errors import HmmidentError, InfeasibleError, ModelError, UndecidedError

if TYPE_CHECKING:
    from hmmident import (
        builders as builders,
        em as em,
        geometry as geometry,
        io as io,
        mixtures as mixtures,
        plot as plot,
        testing as testing,
    )
    from hmmident.em.estimation import fit as fit
    from hmmident.equivalence.align import align as align
    from hmmident.equivalence.comparing.compare import compare as compare
    from hmmident.equivalence.conditions import conditions as conditions
    from hmmident.equivalence.independent import independent_type as independent_type
    from hmmident.equivalence.minimizing.minimize import minimize as minimize
    from hmmident.equivalence.minimizing.structure import structure as structure
    from hmmident.equivalence.symmetries.group import symmetries as symmetries
    from hmmident.io import convert as convert
    from hmmident.loading import load as load
    from hmmident.local.batch import batch as batch
    from hmmident.local.combinations import combinations as combinations
    from hmmident.local.divergence import (
        divergence_rate as divergence_rate,
        entropy_rate as entropy_rate,
        marginal_divergence as marginal_divergence,
    )
    from hmmident.local.families import exponential_family as exponential_family
    from hmmident.local.identifiability import identifiability as identifiability
    from hmmident.local.information import information as information
    from hmmident.local.locus import singular_locus as singular_locus
    from hmmident.local.subspaces import subspaces as subspaces
    from hmmident.models import (
        HMM as HMM,
        Cohorts as Cohorts,
        IndexedHMM as IndexedHMM,
        Model as Model,
        TimeVaryingHMM as TimeVaryingHMM,
    )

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
