"""Pictures of models and results. Each function draws on ``ax``, or on a new figure, and returns the axes."""

from hmmident.plot.curves import envelopes, information_spectrum, rank_by_length, rate_distortion
from hmmident.plot.graph import state_graph
from hmmident.plot.saving import check_path, save

__all__ = [
    "check_path",
    "envelopes",
    "information_spectrum",
    "rank_by_length",
    "rate_distortion",
    "save",
    "state_graph",
]
