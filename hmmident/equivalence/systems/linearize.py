"""Any chains as linear systems over one field and one set of letters.

Alphabets are matched, emission laws become letters, rates are uniformized, and a finite design is unrolled in time.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import EPSILON, RR
from hmmident.algebra.linear import rank
from hmmident.algebra.rational import QQ
from hmmident.equivalence.systems.measured import COMPUTED, Measured, row_errors
from hmmident.errors import ModelError, quoted
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain, Step
from hmmident.models.hmm import IndexedHMM
from hmmident.models.keys import Labels
from hmmident.models.laws import Law
from hmmident.models.model import Model
from hmmident.models.precision import Precision
from hmmident.models.system import System
from hmmident.results import listing

MAX_STATES = 3000
"""For one system. A finite design counts each state once for each symbol that is seen."""


class Linearized(NamedTuple):
    """Systems that agree on every word exactly when their chains do."""

    chains: list[Chain]
    systems: list[System]
    errors: list[System]
    """In floating point, bounds for the systems' entries."""
    symbols: Labels | None
    """What each letter stands for; ``None`` when the letters stand for emission laws."""
    by_position: bool
    speed: Any
    """For chains with rates Q, the c of the transition matrices I + Q/c."""

    def measured(self) -> list[Measured]:
        return list(map(Measured, self.systems, self.errors))


def common_field(models: Sequence[Model]) -> Field:
    """The field that holds the entries of all the models, at their values."""
    points = [model.at() for model in models]
    if not any(point.parameters for point in points):
        return QQ if all(point.exact for point in points) else RR
    from hmmident.algebra.symbolic import RationalFunctions

    return RationalFunctions(e for point in points for block in point.blocks for e in block.expressions.values())


def linearize(
    chains: Sequence[Chain],
    field: Field | None = None,
    *,
    horizon: int | None = None,
    precision: Precision | None = None,
    zeros: bool = False,
    rng: Any = None,
) -> Linearized:
    """With ``horizon``, which chains with steps need, the systems emit that many symbols and then letter 0 for ever.

    ``precision`` takes the place of the chains' own, and ``zeros`` is as in ``Measured.of``.
    """
    field, points = field or common_field(chains), [chain.at() for chain in chains]
    if len({chain.continuous_time for chain in points}) > 1:
        raise ModelError("One model has rates and the other runs in discrete time, so they describe different data.")
    if (size := max(chain.size for chain in points) * (horizon or 1)) > MAX_STATES:
        what = "states times symbols seen" if horizon else "states"
        raise ModelError(f"The model has {size:,} {what}; the limit for this analysis is {MAX_STATES:,}.")
    with_laws = any(chain.has_laws for chain in points)
    points = [chain.function_form() if with_laws and isinstance(chain, IndexedHMM) else chain for chain in points]
    precisions = [precision or chain.precision for chain in points]
    symbols, orders = (None, []) if with_laws else shared_alphabet(points)
    speed = _speed(points, field) if points[0].continuous_time else None
    tables = _law_tables(points, precisions, field, np.random.default_rng(rng)) if with_laws else []
    systems, errors = [], []
    for k, chain in enumerate(points):
        views = []
        for as_errors in (False,) if field.exact else (False, True):
            read = _Entries(field, precisions[k] if as_errors else None, zeros, speed)
            emissions = tables[k][as_errors] if with_laws else [read(step.emission) for step in chain.steps]
            steps = [read.system(chain, *pair) for pair in zip(chain.steps, emissions, strict=True)]
            if not with_laws:
                steps = [step.with_letters(orders[k]) for step in steps]
            views.append(steps)
        systems.append(_unrolled(views[0], horizon, views[0][0].start, 1) if horizon else views[0][0])
        for steps in views[1:]:
            errors.append(
                _unrolled(steps, horizon, Measured(views[0][0], steps[0]).start_error, 0) if horizon else steps[0]
            )
    return Linearized(points, systems, errors, symbols, not all(chain.symbols for chain in points), speed)


def shared_alphabet(chains: Sequence[Chain]) -> tuple[Labels, list[Sequence[int]]]:
    """The union of the alphabets, and for each chain the place of each of those symbols in its own, or -1."""
    if not all(chain.symbols for chain in chains):
        size = max(len(chain.symbol_labels) for chain in chains)
        labels = next((chain.symbols for chain in chains if chain.symbols), ())
        return (*labels, *range(len(labels), size)), [range(size)] * len(chains)
    places = [{str(symbol): k for k, symbol in enumerate(chain.symbol_labels)} for chain in chains]
    if not set(places[0]).intersection(*places):
        first, second = (listing(map(quoted, own), 4) for own in places[:2])
        raise ModelError(f"The models have no symbol in common: one emits {first}, the other {second}.")
    union = {str(symbol): symbol for chain in reversed(chains) for symbol in chain.symbol_labels}
    texts = list(dict.fromkeys(text for own in places for text in own))
    return tuple(union[text] for text in texts), [[own.get(text, -1) for text in texts] for own in places]


def _law_tables(chains: list[Chain], precisions: list[Precision], field: Field, rng: np.random.Generator) -> list[Any]:
    """For each chain: the emission matrix of each step, and then the errors of each."""
    from hmmident.equivalence.systems.letters import letter_table

    groups = [[step.laws or categorical_laws(chain, step) for step in chain.steps] for chain in chains]
    laws = [law for group in groups for step in group for law in step]
    owned = [own for chain, own in zip(chains, precisions, strict=True) for _ in range(chain.size * len(chain.steps))]
    parts = letter_table(laws, owned, field, rng)
    tables, first = [], 0
    for chain in chains:
        rows = [slice(first, first := first + chain.size) for _ in chain.steps]
        tables.append([[part[span] for span in rows] for part in parts if part is not None])
    return tables


def categorical_laws(chain: Chain, step: Step) -> tuple[Law, ...]:
    """The rows of an emission matrix as laws of the counts 0, 1, 2..."""
    if [str(symbol) for symbol in chain.symbol_labels] != [str(k) for k in range(len(chain.symbol_labels))]:
        raise ModelError("To be compared with emission laws, a model's symbols must be the counts 0, 1, 2... in order.")
    if step.emission is None:
        raise ModelError("Y-indexed matrices give no state an emission law of its own, so they cannot be matched.")
    matrix, width = step.emission, step.emission.shape[1]
    numbers = matrix.numbers
    rows = [{p % width: e for p, e in matrix.expressions.items() if p // width == k} for k in range(chain.size)]
    blocks = (Block(f"emission[{k}]", "probabilities", numbers[k], row) for k, row in enumerate(rows))
    return tuple(Law("categorical", {"probabilities": block}) for block in blocks)


def _speed(chains: list[Chain], field: Field) -> Any:
    """A c above twice every exit rate, so that I + Q/c is stochastic and invertible: it then generates what Q does."""
    if field is not QQ and field.exact:
        return _generic_speed(chains, field)
    fastest = max(float(-chain.steps[0].moves(RR, chain.size).diagonal().min()) for chain in chains)
    return Fraction(2) ** int(np.frexp(3 * fastest)[1])


def _generic_speed(chains: list[Chain], field: Field) -> int:
    """With parameters, the least whole c for which I + Q/c is invertible at some values, and so at almost all."""
    from hmmident.equivalence.systems.residues import images

    generators = [System(field, None, c.steps[0].moves(field, c.size), None, field.ones(c.size)) for c in chains]
    rates = [image.matrices for image in next(images(generators, np.random.default_rng(0)))]
    modular = rates[0].field
    return next(c for c in count(1) if all(rank(modular, q + modular.eye(len(q)) * c) == len(q) for q in rates))


class _Entries:
    """Reads blocks as arrays over a field; with a ``precision``, as the errors of those."""

    def __init__(self, field: Field, precision: Precision | None, zeros: bool, speed: Any) -> None:
        self.field, self.precision, self.zeros, self.speed = field, precision, zeros, speed

    def __call__(self, block: Block | None) -> Array | None:
        if block is None:
            return None
        values = block.array(self.field)
        if block.kind != "rates":
            return values if self.precision is None else row_errors(values, self.precision, self.zeros)
        speed = self.speed if self.field.exact else float(self.speed)
        if self.precision is None:
            return self.field.eye(len(values)) + values / speed
        errors = self.precision.coarser(COMPUTED).error(values) * ((values != 0) | self.zeros) / speed
        np.fill_diagonal(errors, errors.sum(axis=1) + EPSILON)
        return errors

    def system(self, chain: Chain, step: Step, emission: Array | None) -> System:
        matrices = self(step.joint or step.transition)
        matrices = self.field.eye(chain.size) * int(self.precision is None) if matrices is None else matrices
        return System(self.field, self(chain.initial_block), matrices, emission, self.field.ones(chain.size))


def _unrolled(steps: list[System], horizon: int, start: Array, certain: int) -> System:
    """The system on pairs (time, state), and one last state for the end, whose entries are ``certain``."""
    field, first, size = steps[0].field, steps[0], steps[0].size
    total = size * horizon + 1
    end = field.array(np.eye(1, first.letters, dtype=np.int64) * certain)
    matrices = field.zeros((*first.matrices.shape[:-2], total, total))
    matrices[..., -1, -1] = end[0, 0] if first.emission is not None else end[0]
    timeline = [steps[min(time, len(steps) - 1)] for time in range(horizon)]
    for time, step in enumerate(timeline):
        here = slice(time * size, (time + 1) * size)
        if time + 1 < horizon:
            matrices[..., here, here.stop : here.stop + size] = step.matrices
        else:
            matrices[..., here, -1] = step.matrices.sum(axis=-1)
    emission = None if first.emission is None else np.concatenate([*(step.emission for step in timeline), end])
    return System(field, np.concatenate([start, field.zeros(total - size)]), matrices, emission, field.ones(total))
