"""The values of their parameters at which two models are equivalent."""

from typing import Any

import numpy as np

from hmmident.equivalence.parametrized.equality import equality_conditions, law_conditions
from hmmident.equivalence.systems.linearize import common_field, linearize
from hmmident.models.model import Model
from hmmident.models.system import System


def special_values(first: Model, second: Model, time_limit: float) -> Any:
    if any(chain.has_laws for model in (first, second) for chain in model.cohorts):
        return law_conditions(first, second, time_limit)
    field, pairs = common_field([first, second]), []
    for chains in zip(first.cohorts, second.cohorts, strict=True):
        horizon = min(filter(None, (chain.length for chain in chains)), default=None)
        linear = linearize(chains, field, horizon=horizon)
        one, other = linear.systems if linear.speed is None else map(_with_waiting, linear.systems)
        pairs.append((one, other))
    return equality_conditions(pairs, time_limit)


def _with_waiting(system: System) -> System:
    """Seeing and waiting as separate letters. I + Q alone would not do: it is singular at some values."""
    assert system.emission is not None
    identity = system.field.eye(system.size)
    seeing = system.emission.T[:, :, None] * identity
    return System(
        system.field, system.start, np.concatenate([seeing, [system.matrices - identity]]), None, system.final
    )
