"""The em algorithm on Bregman systems, and certified rate distortion."""

from hmmident.em.loop import Run, Step, alternate

__all__ = ["Run", "Step", "alternate"]
