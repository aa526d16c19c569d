"""The reachable space R, the observable space O, and the order of a system, in its own arithmetic."""

from typing import Any

import numpy as np

from hmmident.equivalence.spaces.exact import ExactSpaces
from hmmident.equivalence.spaces.floating import FloatSpaces
from hmmident.equivalence.systems.measured import Measured
from hmmident.models.precision import DOUBLE, Precision
from hmmident.models.system import System

Spaces = ExactSpaces | FloatSpaces


def spaces(system: System, precision: Precision = DOUBLE, rng: Any = None) -> Spaces:
    """Both kinds have ``reachable``, ``observable`` and ``kernel`` as rows over ``field``, the three dimensions,
    the three lengths, ``gaps``, ``tolerance`` and ``failure_probability``."""
    if system.field.exact:
        return ExactSpaces(system, np.random.default_rng(rng))
    return FloatSpaces(Measured.of(system, precision))
