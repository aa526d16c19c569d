"""Maximum-likelihood fitting."""

from hmmident.em.estimation.fitting import fit
from hmmident.em.estimation.result import Fit

__all__ = ["Fit", "fit"]
