"""Ranks in closed form, for dense models whose invisible directions are too many to list.

Where every entry is free, the rank is a count: the matrices R B O that directions can make, less the changes of basis
A that absorb them (Hayashi, Theorems 4.1 and 4.2, with C_y vanishing on R).
"""

from dataclasses import replace

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.algebra.linear import rank
from hmmident.local.identifiability import theory
from hmmident.local.identifiability.design import Design, entry_names
from hmmident.local.identifiability.exact import FAILURE_PROBABILITY
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.letters import draw
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain
from hmmident.models.system import System

_METHOD = "the dimensions of the reachable and observable spaces"


def _starred(design: Design, block: Block | None) -> Block | None:
    return block and next(other for other in design.starred if other.name == block.name)


def of_indexed(design: Design, chain: Chain, system: System, pasts: int, futures: int) -> Finding:
    """Free Y-indexed matrices: the rank with full support, which bounds that with any other."""
    joint, stationary = _starred(design, chain.steps[0].joint), design.recurrent(chain) is not None
    assert joint is not None
    most = (system.letters - 1) * pasts * futures + (0 if stationary else futures - 1)
    if len(joint.stars) < joint.numbers.size or chain.size < 4:
        return Finding(design, 0, min(most, len(design.names)), _METHOD)
    # A change of basis moves every entry, except perhaps one in a constant column when the start is held.
    columns = np.sort(np.asarray(getattr(system.matrices, "residues", system.matrices)), axis=1)
    flat = np.isclose(columns[:, 0], columns[:, -2], rtol=1e-6, atol=0) | np.isclose(
        columns[:, 1], columns[:, -1], rtol=1e-6, atol=0
    )
    held = flat.any() and not stationary and futures > 1
    return Finding(design, most, most, _METHOD, None if held else frozenset(design.unknowns))


def of_aggregated(
    design: Design, chain: Chain, system: System, labels: np.ndarray, rng: np.random.Generator
) -> Finding | None:
    """A minimal chain with an invertible transition matrix, whose states emit alike where ``labels`` agree.

    The invisible directions are the changes of basis among such states that keep the fixed entries (Corollary 2).
    """
    if design.settled or any(map(theory.has_mixture, chain.steps[0].laws)):
        return None
    field, size, start = system.field, len(design.names), system.start
    moves, initial = _starred(design, chain.steps[0].transition), _starred(design, chain.initial_block)
    assert moves is not None
    held = np.zeros(chain.size, dtype=bool) if initial is None else ~theory.star_mask(initial)
    basis, invisible = field.zeros((chain.size, chain.size)), 0
    for states in (np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)):
        part, weights = _centred(draw(field, (len(states), len(states)), rng)), start[states]
        invisible += len(states) * (len(states) - 1)
        if held[states].any() and (weights != 0).any():
            free, target = np.flatnonzero(~held[states]), field.zeros(len(states))
            target[free] = _centred(draw(field, (1, len(free)), rng))[0] if len(free) else target[free]
            heaviest = int(np.argmax(weights != 0 if field.exact else weights))
            part[heaviest] = part[heaviest] + (target - weights @ part) / weights[heaviest]
            invisible -= len(states) - max(len(free), 1)
        basis[np.ix_(states, states)] = part
    if fixed := moves.numbers.size - len(moves.stars):
        return Finding(design, 0, size - max(0, invisible - fixed), _METHOD)
    changes = [(moves, basis @ system.matrices - system.matrices @ basis)]
    changes += [(initial, start @ basis)] if initial and initial.stars else []
    moved: list[str] = []
    for block, change in changes:
        if not field.exact and ((change != 0) & (np.abs(change) < 1e-13) & theory.star_mask(block)).sum() > 2:
            return None
        moved += entry_names(block, np.flatnonzero((change != 0) & theory.star_mask(block)))
    return Finding(design, size - invisible, size - invisible, _METHOD, frozenset(moved))


def _centred(rows: Array) -> Array:
    return rows - rows.sum(axis=1)[:, None] / rows.shape[1]


def exactly(design: Design, chain: Chain, rng: np.random.Generator) -> Finding | None:
    """The closed form for an exact or generic free design, if one applies. Modular dimensions are lower bounds."""
    pasts = futures = 0
    for attempt in range(3):
        system = theory.modular_system(design, chain, rng, theory.numbers_of(design, rng, 5 if attempt else 1))
        if not chain.steps[0].joint and rank(system.field, system.matrices) < chain.size:
            return None
        pasts = max(pasts, len(system.reachable().complete().echelon))
        futures = max(futures, len(system.observable().complete().echelon))
        if pasts == futures == chain.size or not chain.steps[0].joint:
            break
    if not theory.is_long_enough(design, chain, system):
        return None
    if chain.steps[0].joint:
        failure = 0.0 if pasts == futures == chain.size else FAILURE_PROBABILITY
        return replace(of_indexed(design, chain, system, pasts, futures), failure_probability=failure)
    again = theory.modular_system(design, chain, rng, theory.numbers_of(design, rng, 5))
    labels, other = theory.emission_labels(system), theory.emission_labels(again)
    if min(pasts, futures) < chain.size or ((labels == labels[:, None]) != (other == other[:, None])).any():
        return None
    finding = of_aggregated(design, chain, again, labels, rng)
    return finding and replace(finding, failure_probability=FAILURE_PROBABILITY)
