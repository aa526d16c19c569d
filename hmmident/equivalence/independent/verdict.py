"""``independent_type``: an HMM with the same process as given Y-indexed matrices, or the reason that there is none."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from hmmident import io
from hmmident.algebra import linear
from hmmident.algebra.fields import Array
from hmmident.equivalence.independent import floating
from hmmident.equivalence.independent.outcome import Outcome
from hmmident.equivalence.spaces import Spaces, spaces
from hmmident.equivalence.systems.measured import COMPUTED, Measured
from hmmident.errors import ModelError
from hmmident.models import HMM, IndexedHMM
from hmmident.models.precision import Precision
from hmmident.models.system import System
from hmmident.results import Block, Result, count, decided, result


@result
class IndependentType(Result):
    """Whether an HMM with no more states has the same process. ``model`` is one, and ``reason`` says why or why not."""

    verdict: bool | None
    model: HMM | None
    reason: str

    def __bool__(self) -> bool:
        return decided(self.verdict, "whether the model is of independent type")

    def report(self) -> Iterable[Block]:
        if self.model is not None:
            yield f"Yes: an HMM with {count(self.model.size, 'state')} has the same process."
        else:
            yield "Undecided." if self.verdict is None else "No HMM of this size has the same process."
        yield self.reason


def _factored(model: IndexedHMM) -> Outcome | None:
    """The HMM, if the symbol depends only on the state before the move, or only on the state after it."""
    system = model.system()
    field, joint, transition = system.field, system.joint, system.transition
    slack = 0.0 if field.exact else Measured.of(system, model.precision).errors.matrices

    def fits(product: Array) -> bool:
        if field.exact:
            return not field.nonzero(product - joint).any()
        return bool((np.abs(product - joint) <= 4 * (slack + product * max(COMPUTED.coarser(model.precision)))).all())

    emission = joint.sum(axis=2)
    if fits(emission[:, :, None] * transition):
        reason = "Each joint[y] is already the transition matrix with its rows scaled."
        return Outcome(True, reason, System(field, system.initial, transition, emission.T, system.final))
    entered = system.pattern.any(axis=0)
    # A state that is never entered may emit anything: here the first symbol.
    arrivals = joint.sum(axis=1) + field.array(np.eye(system.letters, 1, dtype=np.int64) * ~entered)
    emission = arrivals / arrivals.sum(axis=0)
    if fits(transition * emission[:, None, :]):
        start = None if system.initial is None else system.initial @ transition
        reason = "Each symbol depends only on the state that is entered, so the HMM runs one step ahead."
        return Outcome(True, reason, System(field, start, transition, emission.T, system.final))
    return None


def _minimal_coordinates(found: Spaces) -> tuple[Array, Array]:
    """Rows that are a basis of R modulo the kernel, and the columns that give coordinates in it."""
    field, pairing = found.field, found.reachable @ found.observable.T
    if field.exact:
        rows, columns = field.rref(pairing.T)[1], field.rref(pairing)[1]
        return found.reachable[rows], found.observable[columns].T @ linear.inverse(field, pairing[rows][:, columns])
    left, values, right = np.linalg.svd(pairing)
    order = slice(found.order)
    return left.T[order] @ found.reachable, (right[order] @ found.observable).T / values[order]


def _test(model: IndexedHMM, coordinates: tuple[Array, Array] | None, rng: np.random.Generator) -> Outcome:
    system = model.system()
    copies = [system] if model.exact else Measured.of(system, model.precision).copies
    if coordinates:
        rows, columns = coordinates
        copies = [System(c.field, c.start @ columns, c.forward(rows) @ columns, None, rows @ c.final) for c in copies]
    if not model.exact:
        return floating.decide(copies, rng)
    from hmmident.equivalence.independent import exact

    return exact.decide(copies[0], rng)


def _decide(model: IndexedHMM, rng: np.random.Generator) -> Outcome:
    """A "no" needs a minimal model: only then is every equivalent of its size the same in another basis."""
    own = _test(model, None, rng)
    if own.verdict:
        return own
    found = spaces(model.system(), model.precision, rng)
    if found.order is None:
        return Outcome(None, "The model's rounding hides whether it is minimal. Give more digits, or fractions.")
    if found.order == model.size:
        if own.verdict is False and model.length is not None and model.length < 2 * model.size - 1:
            return Outcome(None, f"{own.reason} But an HMM may agree on words of length {model.length}.")
        return own
    clear = None not in (found.reachable_dimension, found.observable_dimension)
    if clear and (smaller := _test(model, _minimal_coordinates(found), rng)).verdict:
        return smaller._replace(reason=f"The model has redundant states. Without them: {smaller.reason}")
    return Outcome(
        None,
        f"The model has {count(model.size, 'state')} but order {found.order}. No HMM was found by a change of basis, "
        "and for a model that is not minimal that does not rule one out.",
    )


def independent_type(model: Any, *, rng: Any = 0) -> IndependentType:
    """Decide whether an ``HMM`` with no more states has the process of Y-indexed matrices (Lemma 14, corrected).

    For a minimal model the answer is complete, unless two states would emit alike: then a search may find an HMM, and
    the verdict is otherwise ``None``. A floating "yes" holds within the model's rounding.

    >>> import hmmident as hi
    >>> joint = [[["7/12", "1/12"], ["1/6", "1/6"]], [["1/6", "1/6"], ["1/12", "7/12"]]]
    >>> hi.independent_type(hi.IndexedHMM(joint)).model.transition.astype(float).round(6).tolist()
    [[0.75, 0.25], [0.25, 0.75]]
    """
    model = io.convert(model)
    if isinstance(model, HMM):
        return IndependentType(True, model, "The model is given as an HMM.")
    if not isinstance(model, IndexedHMM):
        raise ModelError("independent_type needs one homogeneous model, not steps or cohorts. Ask about each cohort.")
    model, states = model.at(), model.states
    if (answer := _factored(model)) is None:
        model, states = model.require_values("Lemma 14"), None
        answer = _decide(model, np.random.default_rng(rng))
    if answer.system is None:
        return IndependentType(answer.verdict, None, answer.reason)
    if not answer.system.field.exact:
        model = model.floating(COMPUTED.coarser(Precision(answer.error, answer.error)))
    found: Any = model.like(replace(answer.system, initial=None) if model.stationary else answer.system, states=states)
    return IndependentType(True, found, answer.reason)
