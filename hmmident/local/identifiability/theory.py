"""Ranks that follow from the structure of invisible directions, without a Jacobian.

A direction is invisible when R (B_y - A M_y + M_y A) O = 0 for some A (Hayashi, Theorems 4.1 and 4.2). For a pair of
transition and emission matrices, suppose that R and O split by the states' emissions. Then A links only states that
emit alike, and so only entries in their rows and columns can move. With no such states this is Corollary 2.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import CLEAR_GAP
from hmmident.algebra.linear import rank
from hmmident.algebra.modular import Modular
from hmmident.algebra.rational import QQ
from hmmident.local.identifiability.corollary import States
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.exact import has_residues, with_prime
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.letters import leaves
from hmmident.local.identifiability.points import ModularPoint, Numbers, Point, random_coordinates
from hmmident.local.identifiability.visible import determining_length, letter_system
from hmmident.models import Model
from hmmident.models.blocks import ROW_TOTALS, Block, as_rows, from_rows
from hmmident.models.chain import Chain
from hmmident.models.laws import FINITE, Law
from hmmident.models.precision import DOUBLE, Precision
from hmmident.models.system import System

REGULAR = "the transition matrix is invertible, and every state is reached and emits differently from all others"


def only_chain(design: Design) -> Chain | None:
    """The model as one homogeneous chain, if it is that."""
    chain, *others = design.source.cohorts
    return None if others or chain.time_varying else chain


def has_mixture(law: Law) -> bool:
    return law.family == "mixture" or any(map(has_mixture, law.parts))


def is_determined(law: Law, precision: Precision) -> bool:
    """Whether a law of numbers clearly determines its parameters to first order.

    A mixture does if it has no zero weight, and its components are of one kind and differ in a density.
    """
    if law.family != "mixture":
        return all(is_determined(part, precision) for part in law.parts)
    kinds = {tuple((leaf.family, len(leaf.coordinates)) for leaf in leaves(part)) for part in law.parts}
    if len(kinds) > 1 or any(map(has_mixture, law.parts)) or not law.floats("weights").all():
        return False
    densities = [
        [leaf.floats(key).ravel() for leaf in leaves(part) if leaf.family not in FINITE for key in leaf.parameters]
        for part in law.parts
    ]
    values = np.array([np.concatenate([[], *parts]) for parts in densities])
    errors = CLEAR_GAP * precision.coarser(DOUBLE).error(values)
    return all((np.abs(values[:k] - row) > errors[:k] + errors[k]).any(axis=1).all() for k, row in enumerate(values))


def laws_are_determined(numbers: Chain) -> bool:
    return all(is_determined(law, numbers.precision) for law in numbers.steps[0].laws)


def entries_decide(design: Design, chain: Chain, rng: np.random.Generator) -> bool:
    """Whether the transition matrix, the start and the states' emissions determine all unknowns."""
    if design.settled or not design.is_plain:
        return False
    if not any(map(has_mixture, chain.steps[0].laws)):
        return True
    return (design.is_one_point or design.is_free) and laws_are_determined(numbers_of(design, rng).cohorts[0])


def numbers_of(design: Design, rng: np.random.Generator, words: int = 1) -> Model:
    """A free design's entries: its own, or random fractions of ``words`` times 24 bits."""
    if design.is_one_point:
        return design.source.at()
    blocks = iter(design.starred)
    return design.source.map_blocks(lambda _: _sampled(next(blocks), rng, words)).without_values()


def _sampled(block: Block, rng: np.random.Generator, words: int) -> Block:
    parts = rng.integers(1, 1 << 24, (words, *block.shape))
    drawn: Any = parts[0] if words == 1 else sum(part << 24 * k for k, part in enumerate(parts.astype(object)))
    drawn = np.asarray(drawn + drawn.T if block.kind == "covariance" else drawn) * star_mask(block)
    fixed, weights = block.rational, QQ.array(drawn)
    if block.kind not in ROW_TOTALS or not block.stars:
        return block.with_numbers(fixed + weights)
    rows, weights = as_rows(fixed), as_rows(weights)
    if block.kind == "rates":
        rows, diagonal = rows + weights, np.diag_indices(len(rows))
        rows[diagonal] = rows[diagonal] - rows.sum(axis=1)
    else:
        shares = (1 - rows.sum(axis=1)) / (weights.sum(axis=1) + ~as_rows(star_mask(block)).any(axis=1))
        rows = rows + weights * shares[:, None]
    return block.with_numbers(from_rows(rows, block.shape))


def star_mask(block: Block) -> np.ndarray:
    mask = np.zeros(block.numbers.size, dtype=bool)
    mask[list(block.stars)] = True
    return mask.reshape(block.shape)


def modular_system(design: Design, chain: Chain, rng: np.random.Generator, numbers: Model | None) -> System:
    def build(field: Modular) -> System:
        if numbers is None:
            coordinates: dict[str, Any] = {**random_coordinates(design.model.parameters, rng), **design.values}
            point: Point = ModularPoint(design, field, coordinates)
        else:
            point = Numbers(design, field, numbers)
        return letter_system(point, chain, rng)

    return with_prime(build, rng, not design.is_rational)


def is_long_enough(design: Design, chain: Chain, system: System) -> bool:
    length = design.length(chain)
    if length is None or length >= 2 * chain.size - 1:
        return True
    return length >= determining_length(system.reachable().complete().length, system.observable().complete().length)


def is_regular(design: Design, chain: Chain, rng: np.random.Generator) -> bool:
    """Whether Corollary 2 provably applies to an exact or generic design, which is then identifiable."""
    if chain.steps[0].joint or not entries_decide(design, chain, rng) or not has_residues(design):
        return False
    system = modular_system(design, chain, rng, numbers_of(design, rng) if design.is_free else None)
    return bool(States(system).regular_gap) and is_long_enough(design, chain, system)


def modular_bases(system: System) -> tuple[Array, Array]:
    """Rows that span R, and O."""
    return system.reachable().complete().echelon.rref()[0], system.observable().complete().echelon.rref()[0]


def is_split(field: Field, states: States, pasts: Array, futures: Array) -> bool:
    """Whether R is the sum of its parts on the states of each label, and the moves are invertible on O."""
    labels, sizes = states.labels, np.bincount(states.labels)
    alone = field.nonzero(pasts[:, sizes[labels] == 1]).any(axis=0).sum()
    parts = sum(rank(field, pasts[:, labels == k]) for k in np.flatnonzero(sizes > 1))
    return alone + parts == len(pasts) and states.is_invertible(futures)


def narrowed(design: Design, chain: Chain, numbers: Model, states: np.ndarray) -> Design:
    """A free design with all entries fixed that no invisible direction can move, given its entangled ``states``."""
    step, masks = chain.steps[0], {}
    if chain.initial_block and not design.known_initial:
        masks[chain.initial_block.name] = states | bool(design.settled)
    if step.transition:
        masks[step.transition.name] = (
            states | states[:, None] | (np.eye(chain.size, dtype=bool) & chain.continuous_time)
        )
    if step.emission:
        masks[step.emission.name] = states[:, None]
    for law, entangled in zip(numbers.cohorts[0].steps[0].laws, states, strict=False):
        determined = is_determined(law, numbers.precision)
        masks.update((block.name, entangled or not determined) for block in law.blocks)
    starred = iter(design.starred)
    values: dict[str, Any] = {}

    def narrow(block: Block) -> Block:
        free = star_mask(next(starred)) & masks.get(block.name, False)
        if block.kind in ROW_TOTALS:
            free = free & (free.sum(axis=-1, keepdims=True) > 1)
        if not free.any():
            return block
        freed = replace(block, numbers=block.numbers * ~free, stars=tuple(np.flatnonzero(free).tolist()))
        entries = block.numbers.ravel()
        values.update((key, entries[place].item()) for key, place in freed.star_parameters())
        return freed

    model = numbers.map_blocks(narrow, _values=values, _point=numbers)
    return Design(model, longest=design.longest, settled=design.settled)


def widened(design: Design, finding: Finding) -> Finding:
    """A finding on a ``narrowed`` design, as one on the whole."""
    others = len(design.names) - len(finding.design.names)
    method = f"{finding.method}, for the entries of states that emit alike or are not reached"
    return replace(finding, least=finding.least + others, most=finding.most + others, method=method)
