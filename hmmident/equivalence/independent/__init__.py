"""Section 7.1: when Y-indexed matrices are an ordinary HMM in disguise, and when an HMM is the only one."""

from hmmident.equivalence.independent.uniqueness import Uniqueness, uniqueness
from hmmident.equivalence.independent.verdict import IndependentType, independent_type

__all__ = ["IndependentType", "Uniqueness", "independent_type", "uniqueness"]
