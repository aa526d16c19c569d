"""Ranks in closed form, for dense models whose invisible directions are too many to list.

Where every entry is free, the rank is a count: the matrices R B O that directions can make, less the changes of basis
A that absorb them (Hayashi, Theorems 4.1 and 4.2, with C_y vanishing on R). Zeros turn the count into a bound.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.linear import nullspace, rank
from hmmident.equivalence.systems.partitions import features, split
from hmmident.local.identifiability import theory
from hmmident.local.identifiability.corollary import States
from hmmident.local.identifiability.design import Design, entry_names
from hmmident.local.identifiability.exact import FAILURE_PROBABILITY
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.letters import draw, leaves
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain
from hmmident.models.precision import Precision
from hmmident.models.system import System

_METHOD = "the dimensions of the reachable and observable spaces"


class Shape(NamedTuple):
    """A chain's system with its R and O, over a field that knows what counts as zero."""

    field: Field
    system: System
    pasts: Array
    futures: Array
    labels: np.ndarray | None
    """Which states emit alike, if R and O split by that and the transition matrix is invertible on O."""
    precision: Precision = Precision()


def count(design: Design, chain: Chain, shape: Shape, rng: np.random.Generator) -> Finding:
    """The rank of a free design that is seen for long enough, or an upper bound on it."""
    blocks = {block.name: block for block in design.starred}
    step, size = chain.steps[0], len(design.names)
    if step.joint:
        return _indexed(design, blocks[step.joint.name], shape, design.recurrent(chain) is not None)
    assert step.transition is not None
    free = theory.star_mask(blocks[step.transition.name])
    # A free row of the transition matrix can move along the kernel.
    most = size - int(free.all(axis=1).sum()) * (chain.size - len(shape.futures))
    if step.emission:
        most = min(most, _indexed_rank(shape, design.recurrent(chain) is not None))
    unknown = (step.transition, step.emission, *([] if chain.stationary else [chain.initial_block]))
    if not chain.continuous_time and all(_is_all_free(blocks, block) for block in unknown):
        # A state can trade emissions with one that moves as it does.
        most = min(most, size - _repeated_rows(shape))
    counted = None if shape.labels is None or design.settled else _split(design, chain, blocks, shape, rng)
    if counted is None:
        return Finding(design, 0, most, _METHOD)
    if free.all():
        return counted
    return Finding(design, 0, min(most, counted.most), _METHOD)


def _is_all_free(blocks: dict[str, Block], block: Block | None) -> bool:
    return block is not None and len(blocks[block.name].stars) == block.numbers.size


def _repeated_rows(shape: Shape) -> int:
    matrix = shape.system.matrices
    upper = None if shape.field.exact else matrix + shape.precision.error(matrix)
    return len(matrix) - len(set(split(np.zeros(len(matrix), dtype=int), *features(matrix, upper)).tolist()))


def _indexed_rank(shape: Shape, stationary: bool) -> int:
    pasts, futures = len(shape.pasts), len(shape.futures)
    return (shape.system.letters - 1) * pasts * futures + (0 if stationary else futures - 1)


def _indexed(design: Design, joint: Block, shape: Shape, stationary: bool) -> Finding:
    most = _indexed_rank(shape, stationary)
    if len(joint.stars) < joint.numbers.size or shape.system.size < 4:
        return Finding(design, 0, min(most, len(design.names)), _METHOD)
    # A change of basis moves every entry, except perhaps one in a constant column when the start is held.
    columns = np.sort(np.asarray(getattr(shape.system.matrices, "residues", shape.system.matrices)), axis=1)
    flat = np.isclose(columns[:, :2], columns[:, -2:], rtol=1e-6, atol=0).any()
    held = flat and not stationary and len(shape.futures) > 1
    return Finding(design, most, most, _METHOD, None if held else frozenset(design.unknowns))


def _split(
    design: Design, chain: Chain, blocks: dict[str, Block], shape: Shape, rng: np.random.Generator
) -> Finding | None:
    """The count for a transition matrix without fixed entries, where A has a block for each set of like states."""
    field, system, pasts, futures, labels, _ = shape
    assert labels is not None and chain.steps[0].transition is not None
    emitted, start = _emission_unknowns(chain, blocks), system.start
    initial = chain.initial_block and blocks[chain.initial_block.name]
    free = np.ones(chain.size, dtype=bool) if initial is None else theory.star_mask(initial)
    visible, moved = len(pasts) * (len(futures) - 1), []
    change, starts = field.zeros((chain.size, chain.size)), [_differences(futures.T[free])]
    for states in (np.flatnonzero(labels == label) for label in range(labels.max() + 1)):
        entered = bool((start[states] != 0).any())
        if len({emitted[k].layout for k in states}) > 1 or (not entered and 0 < free[states].sum() < len(states)):
            return None
        before, after = (field.rref(basis[:, states])[0] for basis in (pasts, futures))
        hidden = _hidden_emissions(field, before, after, rng)
        visible += (len(states) - len(hidden)) * emitted[states[0]].parameters - len(before) * (len(after) - 1)
        moved += [key for k in states[np.flatnonzero(field.nonzero(hidden).any(axis=0))] for key in emitted[k].names]
        if len(states) > 1:
            change[np.ix_(states, states)] = _change_of_basis(field, start[states], free[states], rng)
            starts += [_differences(futures.T[states])] * entered
    unreached, unseen = (np.asarray(field.nonzero(nullspace(field, basis)).any(axis=0)) for basis in (pasts, futures))
    moves = blocks[chain.steps[0].transition.name]
    moved += entry_names(moves, np.flatnonzero(_shifted(change, shape) | unreached[:, None] | unseen))
    if initial is not None:
        visible += rank(field, np.concatenate(starts))
        shared = free & (np.bincount(labels, free)[labels] > 1)
        moved += entry_names(initial, np.flatnonzero(shared & (unseen | np.isin(labels, labels[start != 0]))))
    return Finding(design, visible, visible, _METHOD, frozenset(moved))


def _shifted(change: Array, shape: Shape) -> np.ndarray:
    """The entries of the transition matrix that a change of basis moves."""
    matrix = shape.system.matrices
    commutator = change @ matrix - matrix @ change
    if shape.field.exact:
        return shape.field.nonzero(commutator)
    errors = 2 * shape.precision.error(matrix)
    return np.abs(commutator) > np.abs(change) @ errors + errors @ np.abs(change)


class _Emitted(NamedTuple):
    """The unknowns in one state's emission."""

    names: list[str]
    parameters: int
    layout: tuple


def _emission_unknowns(chain: Chain, blocks: dict[str, Block]) -> list[_Emitted]:
    if emission := chain.steps[0].emission:
        rows = zip(emission.rows, theory.star_mask(blocks[emission.name]), strict=True)
        return [
            _Emitted(entry_names(emission, row[free]), max(0, int(free.sum()) - 1), tuple(free)) for row, free in rows
        ]
    states: list[_Emitted] = []
    for law in chain.steps[0].laws:
        own = [blocks[block.name] for block in law.blocks]
        names = [key for block in own for key in entry_names(block, np.array(block.stars, dtype=int))]
        layout: tuple = (*((leaf.family, leaf.trials) for leaf in leaves(law)), *(block.stars for block in own))
        # Mixtures that are equal as laws may list their components in different orders.
        layout += (len(states),) * theory.has_mixture(law)
        states.append(_Emitted(names, sum(1 for block in own for _ in block.star_parameters()), layout))
    return states


def _hidden_emissions(field: Field, before: Array, after: Array, rng: np.random.Generator) -> Array:
    """The weights on like states with which a change of their emissions is invisible: R diag(weights) O = 0."""
    size = before.shape[1]
    if size in (len(before), len(after)) and len(before):
        return field.eye(size)[~field.nonzero(before).any(axis=0)]
    left, right = (draw(field, (2 * size + 4, len(basis)), rng) @ basis for basis in (before, after))
    return nullspace(field, left * right / (1 if field.exact else np.sqrt(len(left))))


def _change_of_basis(field: Field, start: Array, free: np.ndarray, rng: np.random.Generator) -> Array:
    """A random block of A with rows that sum to zero, for which ``start @ A`` vanishes where the start is held."""
    block = _centred(draw(field, (len(free), len(free)), rng))
    if not free.all() and (start != 0).any():
        target, heaviest = field.zeros(len(free)), int(np.argmax(start != 0 if field.exact else start))
        if free.any():
            target[free] = _centred(draw(field, (1, int(free.sum())), rng))[0]
        block[heaviest] = 0
        block[heaviest] = (target - start @ block) / start[heaviest]
    return block


def _centred(rows: Array) -> Array:
    return rows - rows.sum(axis=1)[:, None] / rows.shape[1]


def _differences(rows: Array) -> Array:
    return rows[1:] - rows[:1]


def exactly(design: Design, chain: Chain, rng: np.random.Generator) -> Finding | None:
    """``count`` for an exact or generic design, once three random primes agree on it."""
    findings = []
    for _ in range(3):
        numbers = theory.numbers_of(design, rng, words=2)
        system = theory.modular_system(design, chain, rng, numbers)
        pasts, futures = theory.modular_bases(system)
        if not theory.is_long_enough(design, chain, system):
            return None
        states = States(system)
        decided = system.emission is not None and theory.laws_are_determined(numbers.cohorts[0])
        labels = states.labels if decided and theory.is_split(system.field, states, pasts, futures) else None
        findings.append(count(design, chain, Shape(system.field, system, pasts, futures, labels), rng))
        if system.emission is None and len(pasts) == len(futures) == chain.size:
            return replace(findings[-1], failure_probability=0.0)
    agreed = len({(finding.least, finding.most, finding.moved) for finding in findings}) == 1
    return replace(findings[0], failure_probability=FAILURE_PROBABILITY) if agreed else None
