"""Dropping and merging redundant states, so that what is left is still a hidden Markov model."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from hmmident.algebra.budget import TimeLimitError
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import RR
from hmmident.algebra.linear import annihilator, nullspace, rank
from hmmident.algebra.rational import QQ
from hmmident.equivalence.comparing.evidence import Evidence, limited
from hmmident.equivalence.editing import Draft
from hmmident.equivalence.minimizing.cones import extreme_rays
from hmmident.equivalence.spaces import Spaces
from hmmident.equivalence.spaces.exact import ExactSpaces, exact_frame
from hmmident.equivalence.spaces.floating import FloatSpaces
from hmmident.equivalence.systems.linearize import linearize
from hmmident.equivalence.systems.partitions import by_emission, features, first_members, indicators, lumping, split
from hmmident.equivalence.systems.residues import images, proved_spans
from hmmident.equivalence.systems.trials import is_faithful, trials
from hmmident.models.chain import Chain
from hmmident.models.keys import Labels
from hmmident.models.precision import Precision
from hmmident.results import listing, shown

Kind = Literal["unvisited", "same future", "mixed future", "same past", "mixed past"]
_FUTURE: tuple[Kind, Kind] = ("same future", "mixed future")
_PAST: tuple[Kind, Kind] = ("same past", "mixed past")


class Fault(NamedTuple):
    """Why some states are not needed. Each fault speaks of the model that is left after those before it."""

    kind: Kind
    states: Labels
    """For a mixture, the redundant state and then its ingredients."""
    weights: tuple[Any, ...] = ()

    def __str__(self) -> str:
        if self.kind == "unvisited":
            many = len(self.states) > 1
            return f"State{'s' * many} {listing(self.states)} {'are' if many else 'is'} never visited."
        if self.kind == "same future":
            return f"States {listing(self.states)} have the same future."
        if self.kind == "same past":
            return f"States {listing(self.states)} have the same past: no sequence changes the odds between them."
        parts = listing(f"{shown(w, 4)} of state {s}" for w, s in zip(self.weights, self.states[1:], strict=True))
        if self.kind == "mixed future":
            return f"The future of state {self.states[0]} is a mixture: {parts}."
        return f"After any sequence, the probability of state {self.states[0]} is {parts}."

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "states": list(self.states), "text": str(self)}


class Analysis:
    """A chain without values, with its linear system and that system's spaces."""

    def __init__(self, chain: Chain, precision: Precision | None, rng: np.random.Generator) -> None:
        self.chain, self.precision, self.rng = chain, precision, rng
        self.horizon = chain.length if chain.time_varying else None
        self.linear = linearize([chain], chain.field, horizon=self.horizon, precision=precision, rng=rng)
        (self.system,), self.field = self.linear.systems, chain.field

    @cached_property
    def spaces(self) -> Spaces:
        if self.field.exact:
            return ExactSpaces(self.system, self.rng)
        times = np.arange(self.system.size) // self.chain.size if self.horizon else None
        return FloatSpaces(self.linear.measured()[0], times)

    @cached_property
    def frame(self) -> tuple[Array, Array]:
        if not self.field.exact and isinstance(self.spaces, FloatSpaces):
            return self.spaces.frame()
        return exact_frame(self.system, self.rng)

    @cached_property
    def order(self) -> int | None:
        """For a chain with steps: the most dimensions that it needs at any one time."""
        return self._linear_order if self.hidden_order is None else None

    @cached_property
    def hidden_order(self) -> int | None:
        """With parameters: the order at random values, if rational functions miss a relation that lowers it."""
        if not self.chain.parameters or (self.precision is None and is_faithful([self.chain])):
            return None
        points = (trial.points[0].cohorts[0].floating() for trial in trials([self.chain], 2, self.rng))
        orders = [Analysis(point, self.precision, self.rng).order for point in islice(points, 2)]
        if not orders or None in orders:
            return None
        return order if (order := max(filter(None, orders))) < (self._linear_order or 0) else None

    @cached_property
    def _linear_order(self) -> int | None:
        if self.horizon is None:
            return len(self.frame[0]) if self.field is QQ else self.spaces.order
        if None in (self.spaces.reachable_dimension, self.spaces.observable_dimension):
            return None
        pasts, futures = (self.by_time(basis) for basis in (self.spaces.reachable, self.spaces.observable))
        return max(rank(self.spaces.field, pasts[:, t] @ futures[:, t].T) for t in range(self.horizon))

    def by_time(self, rows: Array) -> Array:
        """Rows over the system's states, with axes for the time and the chain's state."""
        size = self.chain.size
        return rows[:, : size * (self.horizon or 1)].reshape(len(rows), -1, size)

    def over_states(self, rows: Array) -> Array:
        return self.by_time(rows).reshape(-1, self.chain.size)


Reduced = tuple[Draft | None, list[Fault]]


def _without_unvisited(analysis: Analysis, draft: Draft) -> Iterator[Reduced]:
    visited = np.isin(np.arange(analysis.system.size), analysis.system.visited())
    kept = np.flatnonzero(analysis.over_states(visited[None]).any(axis=0))
    if len(kept) < analysis.chain.size:
        # With steps, a state may lead to a dropped one at a time when it is not visited itself: any target will do.
        targets = np.zeros(analysis.chain.size, dtype=int)
        targets[kept] = np.arange(len(kept))
        dropped = tuple(draft.states[k] for k in np.delete(np.arange(len(targets)), kept))
        yield draft.redirected(kept, draft.field.array(indicators(targets).T)), [Fault("unvisited", dropped)]


def _lumped(analysis: Analysis, draft: Draft) -> Iterator[Reduced]:
    system, field = analysis.system, analysis.field
    if field.exact:
        labels = lumping(*next(images([system], analysis.rng)))
    else:
        labels = lumping(system, analysis.linear.measured()[0].upper)
    _, firsts, blocks = np.unique(analysis.over_states(labels[None]), axis=1, return_index=True, return_inverse=True)
    groups = np.argsort(np.argsort(firsts))[blocks.ravel()]
    if len(firsts) < analysis.chain.size and (not field.exact or _is_lumping(analysis, labels)):
        kept, shares = first_members(groups), field.array(indicators(groups).T)
        yield draft.redirected(kept, shares), _faults(draft.states, kept, shares, _FUTURE)


def _is_lumping(analysis: Analysis, labels: np.ndarray) -> bool:
    system, leaders = analysis.system, first_members(labels)[labels]
    moves = system.matrices @ system.field.array(indicators(labels).T)
    return all(np.all(rows == rows[..., leaders, :]) for rows in (moves, system.emission) if rows is not None)


def _faults(states: Labels, kept: np.ndarray, shares: Array, kinds: tuple[Kind, Kind]) -> list[Fault]:
    """``kinds`` are those of a state that equals one other, and of a mixture."""
    support, mixtures = np.asarray(shares != 0, dtype=bool), []
    twins: dict[int, list[int]] = {}
    for state in np.delete(np.arange(len(states)), kept).tolist():
        parts = np.flatnonzero(support[state])
        if len(parts) == 1:
            twins.setdefault(kept[parts[0]], [kept[parts[0]]]).append(state)
        else:
            names = tuple(states[k] for k in (state, *kept[parts]))
            mixtures.append(Fault(kinds[1], names, tuple(shares[state, parts].tolist())))
    return [Fault(kinds[0], tuple(states[k] for k in sorted(group))) for group in twins.values()] + mixtures


def _by_cones(analysis: Analysis, draft: Draft) -> Iterator[Reduced]:
    """A state whose future is a mixture of others' can be left out; and dually one whose past is."""
    if analysis.field not in (QQ, RR) or (analysis.order == analysis.chain.size):
        return
    field = analysis.spaces.field if analysis.field is RR else QQ
    for side, basis in _bases(analysis):
        if side == "observable":
            kept, shares = extreme_rays(field, _relations(field, analysis.over_states(basis)))
            if len(kept) < len(shares):
                yield draft.redirected(kept, shares), _faults(draft.states, kept, shares, _FUTURE)
        elif analysis.horizon is None:
            for relations in _relations_of_pasts(analysis, field, basis):
                kept, shares = extreme_rays(field, relations)
                if len(kept) < len(shares):
                    yield draft.pooled(kept, shares.T), _faults(draft.states, kept, shares, _PAST)


def _bases(analysis: Analysis) -> Iterator[tuple[str, Array]]:
    if analysis.field is QQ:
        yield from (space[:2] for space in proved_spans(analysis.system, ("observable", "reachable"), analysis.rng))
        return
    for side in ("observable", "reachable"):
        if getattr(analysis.spaces, f"{side}_dimension") is not None:
            yield side, getattr(analysis.spaces, side)


def _relations(field: Field, rows: Array) -> Array:
    if (
        field.exact
        and (leading := field.nonzero(rows).argmax(axis=1)).size
        and np.all(rows[:, leading] == field.eye(len(rows)))
    ):
        return annihilator(field, rows, leading)
    return nullspace(field, rows)


def _relations_of_pasts(analysis: Analysis, field: Field, basis: Array) -> Iterator[Array]:
    """All relations; then those between states with one emission row, whose merging always leaves an HMM."""
    yield _relations(field, basis)
    system = analysis.system
    if system.emission is None or len(basis) == system.size:
        return
    if field.exact:
        labels = by_emission(next(images([system], analysis.rng))[0], None)
    else:
        labels = by_emission(system, analysis.linear.measured()[0].upper)
    within = [field.zeros((0, system.size))]
    for members in indicators(labels, np.flatnonzero(np.bincount(labels) > 1)):
        within.append(nullspace(field, basis[:, members]) @ field.eye(system.size)[members])
    yield np.concatenate(within)


def _same_pasts(analysis: Analysis, draft: Draft) -> Iterator[Reduced]:
    """With parameters signs are unknown, but a fixed ratio between two states' probabilities cannot be negative."""
    system, field = analysis.system, analysis.field
    if not analysis.chain.parameters or analysis.horizon:
        return
    (image,) = next(images([system], analysis.rng))
    rows = image.reachable().complete().echelon.rref()[0]
    leading = rows[image.field.nonzero(rows).argmax(axis=0), np.arange(system.size)]
    if not image.field.nonzero(leading).all():
        return
    for first in (np.zeros(system.size, dtype=int), by_emission(image, None)):
        labels = split(first, *features((rows / leading).T))
        if labels.max() + 1 == system.size:
            return
        basis = next(proved_spans(system, ("reachable",), analysis.rng)).rows
        kept, weights = np.sort(first_members(labels)), field.zeros((labels.max() + 1, system.size))
        for weight, state in zip(weights, kept, strict=True):
            row, members = basis[field.nonzero(basis[:, state]).argmax()], labels == labels[state]
            weight[members] = row[members] / row[state]
        if np.all(basis[:, kept] @ weights == basis):
            yield draft.pooled(kept, weights), _faults(draft.states, kept, weights.T, _PAST)


def _still_equivalent(analysis: Analysis, smaller: Chain) -> bool:
    chains, rng = [analysis.chain, smaller], analysis.rng
    linear = linearize(chains, RR, horizon=analysis.horizon, precision=analysis.precision, zeros=True, rng=rng)
    return Evidence(linear, analysis.rng, 0).finding.equivalent is True


def _reduce_once(analysis: Analysis) -> tuple[Chain, list[Fault]] | None:
    draft = Draft.of(analysis.chain)
    for find in (_without_unvisited, _lumped, _by_cones, _same_pasts):
        for reduced, faults in find(analysis, draft):
            smaller = reduced and reduced.build(reduced.states)
            # Relations read from floating-point bases are only proposals.
            if smaller and (analysis.field.exact or find is not _by_cones or _still_equivalent(analysis, smaller)):
                return smaller, faults
    return None


def _reduce_in_time(analysis: Analysis, time_limit: float) -> tuple[Chain, list[Fault]] | None:
    with limited(analysis.field, time_limit, "Finding redundant states"):
        return _reduce_once(analysis)


def reduce_states(analysis: Analysis, time_limit: float) -> tuple[Analysis, tuple[Fault, ...]]:
    """The analysis of the smallest chain found, whose states keep their labels, and the faults that were mended.

    With parameters, a step that passes ``time_limit`` ends the search.
    """
    faults: list[Fault] = []
    with suppress(TimeLimitError):
        while found := _reduce_in_time(analysis, time_limit):
            analysis = Analysis(found[0], analysis.precision, analysis.rng)
            faults += found[1]
    return analysis, tuple(faults)
