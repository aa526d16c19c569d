"""Which parameters of a model its sequences determine.

``words`` and ``visible`` are the exact engine, ``sketches`` and ``floating`` the floating one, ``theory`` spares large
models both, and ``methods`` chooses among them.
"""

from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted
from hmmident.io import convert
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.result import Identifiability, LongRun, analyse

__all__ = ["Identifiability", "LongRun", "identifiability"]


def identifiability(
    model: Any, known_initial: bool = False, zeros: str = "structural", *, rng: Any = None
) -> Identifiability:
    """Which parameters can be learnt from the model's sequences, and how many count for AIC.

    In a model with names or ``*`` those are the unknowns, and the answer is generic in the ones without a value. In a
    model of numbers every non-zero probability or rate and every parameter of a law is unknown, and the answer is at
    that point; ``zeros="estimated"`` makes the zeros unknowns too. ``known_initial`` holds the start fixed.

    The rank is that of the derivative of all words' probabilities: the dimension of the parameters modulo the
    indistinguishable directions of Hayashi, "Local equivalence problem in hidden Markov model", Theorems 4.1 and 4.2.

    >>> import hmmident as hi
    >>> result = hi.identifiability(hi.HMM([["*"] * 3] * 3, [[1, 0], [1, 0], [0, 1]]))
    >>> result.identifiable, len(result.parameters), result.rank
    (False, 6, 4)
    """
    if not isinstance(zeros, str) or zeros not in ("structural", "estimated"):
        raise ModelError(f'zeros must be "structural" or "estimated", not {quoted(zeros)}.')
    if not isinstance(known_initial, bool | np.bool_):
        raise ModelError(f"known_initial must be True or False, not {quoted(known_initial)}.")
    return analyse(Design(convert(model), bool(known_initial), zeros), np.random.default_rng(rng))
