"""The Fisher information of the observed process, and the sample sizes that follow from it."""

from hmmident.local.information.analysis import information
from hmmident.local.information.result import Information

__all__ = ["Information", "information"]
