"""The convention of MATLAB's ``hmmgenerate``, ``hmmdecode`` and ``hmmtrain``."""

from typing import Any

from hmmident.io.foreign import restricted, row_entries
from hmmident.models import HMM
from hmmident.models.entries import read

_NOTE = "As in MATLAB, the chain is in its first state one step before the first symbol: initial is transition[0]."


def from_matlab(transition: Any, emission: Any, *, states: Any = None, symbols: Any = None) -> HMM:
    """The model of MATLAB's ``TRANS`` and ``EMIS``, which starts in state 1 one step before the first symbol.

    The initial law is therefore the first row of ``transition``, and stays tied to it.

    >>> from_matlab([[0.9, 0.1], [0.05, 0.95]], [[1, 0], [0.5, 0.5]]).probability([1])
    Fraction(1, 20)
    """
    size = read("transition", "probabilities", transition, 2).shape[0]
    labels = {"states": states, "symbols": symbols}
    model, point = HMM(transition, emission, [1] + [0] * (size - 1), **labels), None
    if not (model.exact or model.parameters):
        point = HMM(model.transition, model.emission, model.transition[0], exact=model.precision, **labels)
    tied = restricted(model, lambda free: {"initial": row_entries(free.steps[0].transition, 0)}, {}, point)
    return tied.noted(_NOTE)
