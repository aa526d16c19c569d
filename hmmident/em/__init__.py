"""The em algorithm on Bregman systems, and certified rate distortion."""

from hmmident.em import error_bounds
from hmmident.em.divergence import LeastDivergence, minimize_divergence
from hmmident.em.loop import Run, Step, alternate
from hmmident.em.rate.classical import conditional_rate_distortion, rate_distortion
from hmmident.em.rate.curves import quantum_rate_distortion_curve, rate_distortion_curve
from hmmident.em.rate.quantum import quantum_rate_distortion
from hmmident.em.rate.results import QuantumRateDistortion, RateDistortion, RateDistortionCurve

__all__ = [
    "LeastDivergence",
    "QuantumRateDistortion",
    "RateDistortion",
    "RateDistortionCurve",
    "Run",
    "Step",
    "alternate",
    "conditional_rate_distortion",
    "error_bounds",
    "minimize_divergence",
    "quantum_rate_distortion",
    "quantum_rate_distortion_curve",
    "rate_distortion",
    "rate_distortion_curve",
]
