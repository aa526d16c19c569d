"""Relabelling one fit to match another."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.floating import RR
from hmmident.equivalence.comparing.matching import float_relabelling
from hmmident.equivalence.editing import Draft
from hmmident.equivalence.systems.linearize import categorical_laws, linearize, shared_alphabet
from hmmident.errors import ModelError
from hmmident.io import convert
from hmmident.models import Cohorts, Model
from hmmident.models.chain import Chain
from hmmident.models.densities import draw, log_density
from hmmident.models.laws import Law
from hmmident.models.system import System
from hmmident.results import Block, Result, listing, result

_DRAWS = 4000
_RESTARTS = 24


@result
class Alignment(Result):
    """A model with its states in the order that best matches a reference."""

    model: Any
    permutation: tuple[int, ...]
    """New state i is old state ``permutation[i]``."""
    distance: float
    """The Euclidean distance between the entries of ``model`` and the reference's. Emission laws count with the
    distance between the square roots of their densities, estimated from a fixed sample."""

    def report(self) -> Iterator[Block]:
        moved = [f"{old} -> {new}" for new, old in enumerate(self.permutation) if old != new]
        yield (
            f"Relabelled the states: {listing(moved)}." if moved else "The states are already in the best order found."
        )
        yield f"The distance to the reference is {self.distance:.3g}."


class _Arrays(NamedTuple):
    """A model's numbers: a row of features for each state, and a stack of matrices over pairs of states."""

    features: np.ndarray
    matrices: np.ndarray


def _root_densities(laws: list[Law]) -> np.ndarray:
    """Rows whose distances estimate those between the square roots of the densities, by sampling from all of them."""
    rng = np.random.default_rng(0)
    points = np.concatenate([draw(law, max(20, _DRAWS // len(laws)), rng) for law in laws]).astype(float)
    logs = np.array([log_density(law, points) for law in laws])
    weights = np.exp(logs - logs.max(axis=0))
    roots = np.sqrt(weights / weights.mean(axis=0) / len(points))
    # Laws that do not overlap are all equally far apart: let their means break the tie.
    points /= np.maximum(np.abs(points).max(axis=0), 1e-300)
    means = weights @ points / weights.sum(axis=1, keepdims=True)
    return np.hstack([roots, 0.1 * means / np.maximum(points.std(axis=0), 1e-300)])


def _arrays(chains: tuple[Chain, Chain]) -> list[_Arrays]:
    if len({(len(chain.steps), chain.continuous_time) for chain in chains}) > 1:
        raise ModelError("To be aligned, two models must have the same steps, and both or neither have rates.")
    features = [[chain.start(RR)[:, None]] for chain in chains]
    matrices: list[list[np.ndarray]] = [[], []]
    for steps in zip(*(chain.steps for chain in chains), strict=True):
        moves = [step.moves(RR, chains[0].size) for step in steps]
        scale = max(np.abs(moves).max(), 1e-300) if chains[0].continuous_time else 1
        if any(step.laws for step in steps):
            laws = [law for c, s in zip(chains, steps, strict=True) for law in s.laws or categorical_laws(c, s)]
            if len({law.coordinates for law in laws}) > 1:
                raise ModelError("The models emit different kinds of observation.")
            parts = [(m, rows) for m, rows in zip(moves, np.split(_root_densities(laws), 2), strict=True)]
        else:
            indexed = any(step.joint for step in steps)
            parts = [_on_letters(*each, indexed) for each in zip(steps, moves, shared_alphabet(chains)[1], strict=True)]
        for k, (moving, emission) in enumerate(parts):
            matrices[k].append((moving / scale).reshape(-1, *moves[0].shape))
            features[k] += [] if emission is None else [emission]
    return [_Arrays(np.hstack(rows), np.concatenate(stack)) for rows, stack in zip(features, matrices, strict=True)]


def _on_letters(step: Any, moves: np.ndarray, order: Sequence[int], indexed: bool) -> tuple[np.ndarray, Any]:
    matrices, emission = (step.joint.array(RR), None) if step.joint else (moves, step.emission.array(RR))
    system = System(RR, None, matrices, emission, None).with_letters(order)
    return (system.joint, None) if indexed else (system.matrices, system.emission)


def _squared_distance(own: _Arrays, target: _Arrays, order: np.ndarray) -> float:
    moved = own.matrices[:, order][:, :, order]
    return float(((own.features[order] - target.features) ** 2).sum() + ((moved - target.matrices) ** 2).sum())


def _invariants(arrays: _Arrays) -> np.ndarray:
    """What does not depend on the other states' labels."""
    total = arrays.matrices.sum(axis=0)
    return np.hstack([arrays.features, arrays.matrices.diagonal(0, 1, 2).T, np.sort(total), np.sort(total.T)])


def _best_order(own: _Arrays, target: _Arrays, first: list[np.ndarray]) -> tuple[float, np.ndarray]:
    """Solve an assignment on the invariants, and improve it by swaps. Where states look alike, perturb and retry."""
    from scipy.optimize import linear_sum_assignment

    gains, size, rng = _invariants(target) @ _invariants(own).T, len(own.features), np.random.default_rng(0)
    spread = np.abs(gains - gains.mean(axis=0) - gains.mean(axis=1, keepdims=True) + gains.mean()).mean() + 1e-12
    shakes = [0, *np.geomspace(0.05, 5, _RESTARTS if size <= 50 else 0)]
    starts = [linear_sum_assignment(gains + s * spread * rng.standard_normal(gains.shape), True)[1] for s in shakes]
    orders = (_improved(own, target, np.array(order)) for order in dict.fromkeys(map(tuple, first + starts)))
    return min(((_squared_distance(own, target, order), order) for order in orders), key=lambda pair: pair[0])


def _improved(own: _Arrays, target: _Arrays, order: np.ndarray) -> np.ndarray:
    """Apply the best exchange of two states until none lowers the distance."""
    wanted = target.matrices
    for _ in range(min(4 * len(order), 200)):
        moved = own.matrices[:, order][:, :, order]
        linear = target.features @ own.features[order].T
        linear += (wanted @ moved.swapaxes(1, 2) + wanted.swapaxes(1, 2) @ moved).sum(axis=0)
        gains = (_exchange(wanted) * _exchange(moved)).sum(axis=0) - _exchange(linear[None])[0]
        if gains.max() <= 1e-14:
            break
        pair = list(np.unravel_index(gains.argmax(), gains.shape))
        order[pair] = order[pair[::-1]]
    return order


def _exchange(stack: np.ndarray) -> np.ndarray:
    """``A[i,i] + A[j,j] - A[i,j] - A[j,i]`` for each pair of states."""
    diagonal = stack.diagonal(0, 1, 2)
    return diagonal[:, :, None] + diagonal[:, None, :] - stack - stack.swapaxes(1, 2)


def _relabelled(chain: Chain, reference: Chain, order: np.ndarray) -> Chain:
    draft = Draft.of(chain).redirected(order, chain.field.eye(len(order))[:, order])
    return draft.build(reference.states or (chain.states and draft.states))


def align(model: Any, reference: Any) -> Alignment:
    """Put the states of ``model`` in the order that brings it nearest to ``reference``, whose state labels it takes.

    The order comes from an assignment problem and exchanges of pairs, not from trying all permutations. Models with
    parameters are aligned at their values, and come back as numbers.

    >>> import hmmident as hi
    >>> reference = hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[0.8, 0.2], [0.1, 0.9]])
    >>> align(hi.HMM([[0.7, 0.3], [0.1, 0.9]], [[0.15, 0.85], [0.8, 0.2]]), reference).permutation
    (1, 0)
    """
    models: list[Model] = [convert(each).require_values("Aligning") for each in (model, reference)]
    sizes = [[chain.size for chain in each.cohorts] for each in models]
    if sizes[0] != sizes[1] or len(set(sizes[0])) > 1:
        found = " and ".join(listing(dict.fromkeys(own)) for own in sizes)
        raise ModelError(f"Aligning needs equally many states and cohorts; the models have {found} states.")
    pairs = list(zip(*(each.cohorts for each in models), strict=True))
    own, target = (
        _Arrays(np.hstack([part.features for part in parts]), np.concatenate([part.matrices for part in parts]))
        for parts in zip(*map(_arrays, pairs), strict=True)
    )
    squared, order = _best_order(own, target, _mere_relabelling(*pairs[0]))
    chains = [_relabelled(chain, other, order) for chain, other in pairs]
    return Alignment(
        Cohorts(chains) if isinstance(models[0], Cohorts) else chains[0], tuple(order.tolist()), squared**0.5
    )


def _mere_relabelling(chain: Chain, reference: Chain) -> list[np.ndarray]:
    """Colour refinement finds an exact match between symmetric chains, where exchanges get stuck."""
    if chain.time_varying or reference.time_varying or chain.has_laws or reference.has_laws:
        return []
    order = float_relabelling(*linearize([reference.floating(), chain.floating()], RR).measured())
    return [] if order is None else [np.array(order)]
