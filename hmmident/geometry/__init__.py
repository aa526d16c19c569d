"""Information geometry: Perron-Frobenius theory, Bregman systems, and e- and m-projections."""

from hmmident.geometry.families import ExponentialSubfamily, MixtureSubfamily, Projection, e_projection, m_projection
from hmmident.geometry.perron import Perron, perron
from hmmident.geometry.system import BregmanSystem, Expansion
from hmmident.geometry.systems import (
    categorical_system,
    conditional_system,
    custom_system,
    markov_system,
    quantum_system,
)

__all__ = [
    "BregmanSystem",
    "Expansion",
    "ExponentialSubfamily",
    "MixtureSubfamily",
    "Perron",
    "Projection",
    "categorical_system",
    "conditional_system",
    "custom_system",
    "e_projection",
    "m_projection",
    "markov_system",
    "perron",
    "quantum_system",
]
