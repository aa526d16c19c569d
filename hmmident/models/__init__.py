"""Hidden Markov models: their entries, validation, word probabilities and file format."""

from hmmident.models.designs import Cohorts, TimeVaryingHMM
from hmmident.models.hmm import HMM, IndexedHMM
from hmmident.models.model import Model

__all__ = ["HMM", "Cohorts", "IndexedHMM", "Model", "TimeVaryingHMM"]
