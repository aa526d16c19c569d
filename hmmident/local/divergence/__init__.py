"""Entropy and divergence rates of observed processes."""

from hmmident.local.divergence.marginals import marginal_divergence
from hmmident.local.divergence.rates import DivergenceRate, EntropyRate, divergence_rate, entropy_rate

__all__ = ["DivergenceRate", "EntropyRate", "divergence_rate", "entropy_rate", "marginal_divergence"]
