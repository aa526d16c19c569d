"""Whether a singular model within the rounding of a floating one can be put down to chance.

Coarse digits, rare states and many states all make it likely that some singular model is that near. So a rank below
the generic one is stated only if the digits would have shown a regular model of the same kind with room to spare.
"""

from hmmident.algebra.chains import least_inflow
from hmmident.equivalence.spaces import Spaces, spaces
from hmmident.equivalence.systems.measured import Measured
from hmmident.equivalence.systems.partitions import lumping
from hmmident.local.identifiability.corollary import States
from hmmident.models.precision import Precision

CONTROL = Precision(0.03)
"""A control model has the same zeros, and its other entries lie this far off."""

FINE = 1e-5
"""Entries that are known no better than this never show a singular point."""

SHARP = 300.0
"""How many times its noise a control model must lie from a singular one."""

SURE_GAP = 1000.0
"""With less of a gap above them, some zeros may be small values that the rounding covers."""


def is_sharp(states: States) -> bool:
    """Whether the digits put a control model far from one with fewer reachable or observable dimensions."""
    # All that is seen through a state is as faint as the moves into it.
    if max(states.precision) >= min(FINE, least_inflow(states.system.transition) / SURE_GAP):
        return False
    control = Measured.of(states.system, CONTROL).copies[1]
    if gap := States(control, states.precision).regular_gap:
        return gap > SHARP
    found = spaces(control, states.precision)
    return None not in (found.reachable_dimension, found.observable_dimension) and gap_of(found) > SHARP


def has_sure_dimensions(states: States, found: Spaces) -> bool:
    """Whether R and O have a wide gap, or lack just what states with one future take from O."""
    if gap_of(found) > SURE_GAP:
        return True
    measured = Measured.of(states.system, states.precision)
    futures = lumping(measured.system, measured.upper).max() + 1
    return (found.reachable_dimension, found.observable_dimension) == (states.system.size, futures)


def gap_of(found: Spaces) -> float:
    """The weaker of the gaps behind the dimensions of R and O."""
    return min(found.gaps[key] for key in ("reachable", "observable"))
