"""Maps between two floating-point systems: invariant subspaces of their sum, on which they agree within errors."""

from collections.abc import Iterator

import numpy as np

from hmmident.algebra.linear import block_diagonal
from hmmident.equivalence.systems.certificates import DirectSum, Subspace, explained_residual, float_residual
from hmmident.equivalence.systems.measured import Measured, error_of, visiting_weights
from hmmident.equivalence.systems.partitions import Features, first_members, indicators, lumping, refine, split
from hmmident.models.realization import Realization
from hmmident.models.system import System

_WEIGHT_ERROR = 1e-3
"""Pasts are compared only where the states' weights are known to this relative error."""


def side_by_side(first: System, second: System, initial: np.ndarray | None = None) -> System:
    """The direct sum as one system."""
    field, final = first.field, np.concatenate([first.final, second.final])
    if first.emission is None or second.emission is None:
        return System(field, initial, block_diagonal(field, first.joint, second.joint), None, final)
    emission = np.concatenate([first.emission, second.emission])
    return System(field, initial, block_diagonal(field, first.matrices, second.matrices), emission, final)


def _joint_lumping(first: Measured, second: Measured) -> np.ndarray:
    return lumping(side_by_side(first.system, second.system), side_by_side(first.upper, second.upper))


def _balances(blocks: np.ndarray, masses: list[np.ndarray], errors: list[np.ndarray]) -> bool:
    """Whether each block holds as much of the first system's mass as of the second's."""
    return bool((np.abs(blocks @ np.concatenate([masses[0], -masses[1]])) <= blocks @ np.concatenate(errors)).all())


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows / rows.max(axis=1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def by_futures(first: Measured, second: Measured) -> Subspace | None:
    """Group the states of both that have the same future. Each entry is judged by its own error, however small."""
    blocks = indicators(labels := _joint_lumping(first, second)).astype(float)
    balanced = _balances(blocks, [first.system.start, second.system.start], [first.start_error, second.start_error])
    return Subspace("observable", _unit(blocks), first_members(labels)) if balanced else None


def by_pasts(first: Measured, second: Measured) -> Subspace | None:
    """The same for the chains run backwards: group the states whose probabilities always keep one proportion."""
    rate = 1e-3 / (first.system.size + second.system.size)
    copies = [[visiting_weights(copy, rate) for copy in each.copies] for each in (first, second)]
    masses, errors = [own[0] for own in copies], list(map(error_of, copies))
    weights, error = np.concatenate(masses), np.concatenate(errors)
    if (error > _WEIGHT_ERROR * weights).any():
        return None
    pair, upper = DirectSum(first.system, second.system), DirectSum(first.upper, second.upper)

    def relative(values: np.ndarray, highest: np.ndarray) -> Features:
        values, highest = values.reshape(-1, pair.size) / weights, highest.reshape(-1, pair.size) / (weights - error)
        return values.T, (highest - values).T

    def signatures(blocks: np.ndarray) -> Iterator[Features]:
        for letter in range(pair.letters):
            one = slice(letter, letter + 1)
            yield relative(pair.forward(blocks * weights, one), upper.forward(blocks * (weights + error), one))

    highest = pair.start + np.concatenate([first.start_error, second.start_error])
    labels = refine(split(np.zeros(pair.size, dtype=int), *relative(pair.start, highest)), signatures)
    space = Subspace("reachable", _unit(indicators(labels) * weights), first_members(labels))
    holds = _balances(indicators(labels), masses, errors) and float_residual(pair, space) <= explained_residual(
        first, second
    )
    return space if holds else None


def by_spans(first: Measured, second: Measured) -> Subspace | None:
    """Any linear map, from the numerical O or R of the sum."""
    from hmmident.equivalence.spaces.floating import observable_span, reachable_span

    pairs = zip(first.copies, second.copies, strict=True)
    copies = [side_by_side(a, b, np.concatenate([a.start, b.start])) for a, b in pairs]
    signs, none = np.concatenate([first.system.final, -second.system.final]), np.zeros(0, dtype=int)
    span = observable_span(copies, _joint_lumping(first, second), np.array([copy.start * signs for copy in copies]))
    if span.decided:
        return Subspace("observable", span.basis, none)
    span = reachable_span(copies, np.array([signs] * len(copies)))
    return Subspace("reachable", span.basis, none) if span.decided else None


def best_similarity(first: Realization, second: Realization, proposal: np.ndarray) -> np.ndarray:
    """The map between two minimal realizations. A lumping may link more than words reach, and propose a wrong one."""

    def miss(link: np.ndarray) -> float:
        sides = (first.initial @ link - second.initial, first.joint @ link - link @ second.joint)
        return max(float(np.abs(side).max()) for side in (*sides, first.final - link @ second.final))

    return proposal if miss(proposal) < 1e-12 else min(proposal, _by_words(first, second), key=miss)


def _by_words(first: Realization, second: Realization) -> np.ndarray:
    """The map that takes each word's row in the first to its row in the second, from the best-conditioned words."""
    order = first.order
    basis, candidates = np.zeros((0, 2 * order)), np.concatenate([first.initial, second.initial])[None]
    for _ in range(order):
        norms = np.linalg.norm(candidates[:, :order], axis=1)
        row = candidates[norms.argmax()] / max(norms.max(), 1e-300)
        basis = np.vstack([basis, row])
        images = np.hstack([row[:order] @ first.joint, row[order:] @ second.joint])
        images -= images[:, :order] @ basis[:, :order].T @ basis
        candidates = np.vstack([candidates, images])
        candidates -= np.outer(candidates[:, :order] @ row[:order], row)
    return np.linalg.lstsq(basis[:, :order], basis[:, order:])[0]
