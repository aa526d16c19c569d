"""Guaranteed bounds on the entropy, cross-entropy and Kullback-Leibler divergence of univariate mixtures."""

from hmmident.mixtures.bounds import Bounds, cross_entropy, entropy, kl_divergence
from hmmident.mixtures.envelopes import Envelope, envelope
from hmmident.mixtures.mixture import Mixture

__all__ = ["Bounds", "Envelope", "Mixture", "cross_entropy", "entropy", "envelope", "kl_divergence"]
