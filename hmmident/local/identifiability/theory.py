"""Ranks that follow from the structure of invisible directions, without a Jacobian.

A direction is invisible when R (B_y - A M_y + M_y A) O = 0 for some A (Hayashi, Theorems 4.1 and 4.2). For a pair of
transition and emission matrices, suppose that R and O split by the states' emissions. Then A links only states that
emit alike, and so only entries in their rows and columns can move. With no such states this is Corollary 2.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hmmident.algebra.chains import reachable
from hmmident.algebra.fields import Field
from hmmident.algebra.linear import rank
from hmmident.algebra.modular import Modular
from hmmident.algebra.rational import QQ
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.exact import FAILURE_PROBABILITY, has_residues, with_prime
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.points import ModularPoint, Numbers, Point, random_coordinates
from hmmident.local.identifiability.visible import determining_length, letter_system
from hmmident.models import Model
from hmmident.models.blocks import ROW_TOTALS, Block, as_rows, from_rows
from hmmident.models.chain import Chain
from hmmident.models.laws import Law
from hmmident.models.system import System

REGULAR = "the transition matrix is invertible, and every state is reached and emits differently from all others"
CLOSED_FORM = "the dimensions of the reachable and observable spaces"


def only_chain(design: Design) -> Chain | None:
    """The model as one homogeneous chain, if it is that."""
    chain, *others = design.source.cohorts
    return None if others or chain.time_varying else chain


def has_mixture(law: Law) -> bool:
    return law.family == "mixture" or any(map(has_mixture, law.parts))


def entries_decide(design: Design, chain: Chain) -> bool:
    """Whether the transition matrix, the start and the states' emissions determine all unknowns."""
    return design.is_plain and not design.settled and not any(map(has_mixture, chain.steps[0].laws))


def numbers_of(design: Design, rng: np.random.Generator, words: int = 1) -> Model:
    """A free design's entries: its own, or random fractions of ``words`` times 24 bits."""
    if design.is_one_point:
        return design.source.at()
    blocks = iter(design.starred)
    return design.source.map_blocks(lambda _: _sampled(next(blocks), rng, words)).without_values()


def _sampled(block: Block, rng: np.random.Generator, words: int) -> Block:
    parts = rng.integers(1, 1 << 24, (words, *block.shape))
    drawn = parts[0] if words == 1 else sum(part << 24 * k for k, part in enumerate(parts.astype(object)))
    drawn = np.asarray(drawn + drawn.T if block.kind == "covariance" else drawn) * _star_mask(block)
    fixed, weights = block.rational, QQ.array(drawn)
    if block.kind not in ROW_TOTALS or not block.stars:
        return block.with_numbers(fixed + weights)
    rows, weights = as_rows(fixed), as_rows(weights)
    if block.kind == "rates":
        rows, diagonal = rows + weights, np.diag_indices(len(rows))
        rows[diagonal] = rows[diagonal] - rows.sum(axis=1)
    else:
        shares = (1 - rows.sum(axis=1)) / (weights.sum(axis=1) + ~as_rows(_star_mask(block)).any(axis=1))
        rows = rows + weights * shares[:, None]
    return block.with_numbers(from_rows(rows, block.shape))


def _star_mask(block: Block) -> np.ndarray:
    mask = np.zeros(block.numbers.size, dtype=bool)
    mask[list(block.stars)] = True
    return mask.reshape(block.shape)


def modular_system(design: Design, chain: Chain, rng: np.random.Generator, numbers: Model | None) -> System:
    def build(field: Modular) -> System:
        if numbers is None:
            coordinates = {**random_coordinates(design.model.parameters, rng), **design.values}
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


def _emission_labels(system: System) -> np.ndarray:
    return np.unique(system.emission.residues, axis=0, return_inverse=True)[1].ravel()  # type: ignore[union-attr]


def _reached(system: System) -> np.ndarray:
    return reachable(system.pattern, system.field.nonzero(system.start))


def is_regular(design: Design, chain: Chain, rng: np.random.Generator) -> bool:
    """Whether Corollary 2 provably applies to an exact or generic design, which is then identifiable."""
    if chain.steps[0].joint or not entries_decide(design, chain) or not has_residues(design):
        return False
    system = modular_system(design, chain, rng, numbers_of(design, rng) if design.is_free else None)
    distinct = _emission_labels(system).max() + 1 == chain.size
    invertible = distinct and _reached(system).all() and rank(system.field, system.matrices) == chain.size
    return bool(invertible) and is_long_enough(design, chain, system)


def entangled_states(system: System) -> np.ndarray | None:
    """Modulo a prime: the states that are never reached or emit like another. ``None`` if R or O does not split."""
    field, labels = system.field, _emission_labels(system)
    pasts, futures = (span.complete().echelon.rref()[0] for span in (system.reachable(), system.observable()))
    if not splits(field, pasts, labels) or rank(field, futures @ system.matrices.T) < len(futures):
        return None
    return (np.bincount(labels)[labels] > 1) | ~_reached(system)


def splits(field: Field, basis: Any, labels: np.ndarray) -> bool:
    """Whether the span of the rows is the sum of its parts on the states of each label."""
    sizes = np.bincount(labels)
    alone = field.nonzero(basis[:, sizes[labels] == 1]).any(axis=0).sum()
    return bool(alone + sum(rank(field, basis[:, labels == k]) for k in np.flatnonzero(sizes > 1)) == len(basis))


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
    for law, entangled in zip(step.laws, states, strict=False):
        masks.update((block.name, entangled or has_mixture(law)) for block in law.blocks)
    starred, values = iter(design.starred), {}

    def narrow(block: Block) -> Block:
        free = _star_mask(next(starred)) & masks.get(block.name, False)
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


def by_dimensions(design: Design, chain: Chain, system: System, pasts: int, futures: int) -> Finding:
    """Free Y-indexed matrices: the rank with full support, which bounds that with any other."""
    (joint,) = (block for block in design.starred if block.name.endswith("joint"))
    most = (system.letters - 1) * pasts * futures + (0 if design.recurrent(chain) is not None else futures - 1)
    if len(joint.stars) < joint.numbers.size or chain.size < 4:
        return Finding(design, 0, min(most, len(design.names)), CLOSED_FORM)
    # A change of basis moves every entry, except perhaps one in a constant column when the start is held.
    columns = np.sort(np.asarray(getattr(system.matrices, "residues", system.matrices)), axis=1)
    flat = np.isclose(columns[:, 1], columns[:, -2], rtol=1e-6, atol=0).any()
    held = flat and design.recurrent(chain) is None and futures > 1
    return Finding(design, most, most, CLOSED_FORM, None if held else frozenset(design.unknowns))


def exact_dimensions(design: Design, chain: Chain, rng: np.random.Generator) -> Finding | None:
    """``by_dimensions`` for an exact or generic design."""
    pasts = futures = 0
    for _ in range(4):
        system = modular_system(design, chain, rng, numbers_of(design, rng, 3 if pasts else 1))
        pasts = max(pasts, len(system.reachable().complete().echelon))
        futures = max(futures, len(system.observable().complete().echelon))
        if pasts == futures == chain.size:
            break
    if not is_long_enough(design, chain, system):
        return None
    failure = 0.0 if pasts == futures == chain.size else FAILURE_PROBABILITY
    return replace(by_dimensions(design, chain, system, pasts, futures), failure_probability=failure)
