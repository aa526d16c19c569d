"""Equivalence, minimization and identifiability of hidden Markov models."""

from hmmident.errors import HmmidentError, InfeasibleError, ModelError

__all__ = ["HmmidentError", "InfeasibleError", "ModelError"]
