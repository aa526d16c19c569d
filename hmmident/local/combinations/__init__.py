"""Estimable combinations of parameters, and what follows from them: symbolic directions and a reparametrization."""

from hmmident.local.combinations.directions import Directions
from hmmident.local.combinations.reparametrization import Reparametrization
from hmmident.local.combinations.result import Combinations, combinations

__all__ = ["Combinations", "Directions", "Reparametrization", "combinations"]
