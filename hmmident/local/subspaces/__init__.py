"""The tangent space of a model, and its indistinguishable subspaces."""

from hmmident.local.subspaces.analysis import Conditions, Subspaces, subspaces
from hmmident.local.subspaces.certificates import Certificate
from hmmident.local.subspaces.functions import Functions
from hmmident.local.subspaces.layout import Pair
from hmmident.local.subspaces.space import Quotient, Subspace

__all__ = ["Certificate", "Conditions", "Functions", "Pair", "Quotient", "Subspace", "Subspaces", "subspaces"]
