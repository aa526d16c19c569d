"""A classical rate distortion problem, checked and brought to a standard form.

Each row of distortions is shifted so that its least entry is 0, and each measure is scaled to order 1. A limit at
the end of its range has no finite multiplier: it becomes a ban on all but the best entries of each row.
"""

from typing import Any, NamedTuple

import numpy as np

from hmmident.errors import InfeasibleError, ModelError
from hmmident.geometry.arrays import EPSILON, numbers

MAX_ENTRIES = 2**27
LARGEST_COST = 1e120
INPUT_GROUPS = 64


class Problem(NamedTuple):
    """Arrays are indexed by measure ``i``, side information ``s``, input ``x`` and output ``y``.

    The ``s`` axis of ``costs`` and ``banned`` has length 1 when they do not depend on it.
    """

    side: np.ndarray
    source: np.ndarray
    """``P(x | s)``."""
    costs: np.ndarray
    banned: np.ndarray | None
    limits: np.ndarray
    at_most: np.ndarray
    scales: np.ndarray
    """Original distortion per unit of cost; negative when the measure was turned over, 0 when it became a ban."""
    uncertainty: np.ndarray
    """The size of the numbers whose rounding is in ``limits``."""

    @property
    def weights(self) -> np.ndarray:
        return self.side[:, None] * self.source

    def on_outputs(self, outputs: np.ndarray) -> "Problem":
        """The problem that uses only ``outputs[s]`` when the side information is ``s``."""

        def chosen(array: np.ndarray) -> np.ndarray:
            parts = [array[..., s % array.shape[-3], :, :].take(row, axis=-1) for s, row in enumerate(outputs)]
            return np.stack(parts, axis=-3)

        return self._replace(costs=chosen(self.costs), banned=None if self.banned is None else chosen(self.banned))

    def scores(self, tau: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """``sum_i tau[i] * costs[i]``, and ``-inf`` where banned."""
        scores = tau[0] * self.costs[0, :, rows]
        for multiplier, cost in zip(tau[1:], self.costs[1:], strict=True):
            scores += multiplier * cost[:, rows]
        if self.banned is not None:
            scores[self.banned[:, rows]] = -np.inf
        return scores


def checked_measures(
    joint: np.ndarray, distortion: Any, limit: Any, conditional: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The distortions as ``[i][s][x][y]`` and the limits as ``[i]``."""
    measures, limits = numbers(distortion, "distortion", allow=np.inf), numbers(limit, "limit", allow=np.inf)
    shape = measures.shape
    if limits.ndim == 0 or (limits.shape == (1,) and measures.ndim == 2):
        measures, limits = measures[None], limits.reshape(1)
    if measures.ndim == 3:
        measures = measures[:, None]
    sides = {1, len(joint)} if conditional else {1}
    if (
        limits.ndim != 1
        or measures.ndim != 4
        or not measures.size
        or (len(measures), measures.shape[2]) != (len(limits), joint.shape[1])
        or measures.shape[1] not in sides
    ):
        raise ModelError(
            f"The distortion has shape {shape}. It must be [x][y] with one limit, or [i][x][y] with a list of one "
            f"limit for each i, and have {joint.shape[1]} rows x, one for each source letter."
        )
    entries = len(joint) * len(measures) * measures[0, 0].size
    if entries > MAX_ENTRIES:
        raise ModelError(f"The problem has {entries:,} entries; the limit is {MAX_ENTRIES:,}. Use coarser alphabets.")
    return measures, limits


def standard_form(joint: np.ndarray, measures: np.ndarray, limits: np.ndarray, equality: bool) -> Problem:
    """The standard form, or ``InfeasibleError`` when some limit alone is out of reach."""
    if equality and np.isinf(limits).any():
        raise ModelError("With equality=True the limit must be finite.")
    weights = joint if measures.shape[1] > 1 else joint.sum(0, keepdims=True)
    costs = np.where((weights > 0)[..., None] & np.isfinite(limits)[:, None, None, None], measures, 0.0)
    banned = np.asarray(np.isinf(costs).any(0))
    if banned.all(-1).any():
        raise InfeasibleError("Some source letter has infinite distortion at every output.", least=np.inf)
    costs[:, banned] = 0
    limits = np.where(np.isfinite(limits), limits, 0.0)
    signs = _orient(weights, costs, banned, limits) if equality else np.ones(len(limits))
    room, uncertainty = _shift(weights, costs, banned, limits * signs, signs, equality)
    scales = np.empty(len(limits))
    for i, cost in enumerate(costs):
        scales[i] = room[i] + _typical_step(cost, room[i])
        with np.errstate(over="ignore"):
            np.minimum(cost / (scales[i] or 1), LARGEST_COST, out=cost)
    side, units = joint.sum(1), np.where(scales > 0, scales, 1)
    source = np.where((side > 0)[:, None], joint, joint.sum(0))
    problem = Problem(
        side,
        source / source.sum(1, keepdims=True),
        costs,
        banned if banned.any() else None,
        room / units,
        np.full(len(limits), not equality),
        scales * signs,
        np.where(scales > 0, uncertainty / units, 0),
    )
    if equality and len(limits) > 1:
        _release_dependent(problem, weights, banned)
    return problem


def _release_dependent(problem: Problem, weights: np.ndarray, banned: np.ndarray) -> None:
    """Make void, in place, each equation that follows from the others to rounding.

    Their rounding errors would contradict each other, and the multipliers would grow without end to resolve that.
    """
    allowed = ~banned
    centres = problem.costs.sum(-1) / allowed.sum(-1)
    rows = ((problem.costs - centres[..., None]) * allowed).reshape(len(centres), -1)
    targets = problem.limits - (weights * centres).sum((1, 2))
    sizes = np.abs(rows).max(1)
    errors = problem.uncertainty + problem.limits + (weights * centres).sum((1, 2))
    waiting = [i for i in np.argsort(problem.limits, kind="stable").tolist() if sizes[i]]
    while waiting:
        i = waiting.pop(0)
        pivot = np.abs(rows[i]).argmax()
        if abs(rows[i, pivot]) > 64 * EPSILON * sizes[i]:
            shares = rows[waiting, pivot] / rows[i, pivot]
            rows[waiting] -= shares[:, None] * rows[i]
            targets[waiting] -= shares * targets[i]
            errors[waiting] += np.abs(shares) * errors[i]
            sizes[waiting] += np.abs(shares) * sizes[i]
        elif abs(targets[i]) <= 64 * EPSILON * errors[i]:
            problem.costs[i], problem.limits[i], problem.at_most[i] = 0, 1, True


def _typical_step(cost: np.ndarray, room: float) -> float:
    """The median over rows of the least positive cost, leaving out those so large that they stand for a ban."""
    steps = cost.min(-1, where=cost > 0, initial=np.inf)
    return float(np.median(steps[steps / 1e6 <= room + steps.min()])) if steps.min() < np.inf else 0.0


def row_minima(cost: np.ndarray, banned: np.ndarray) -> np.ndarray:
    return cost.min(-1, where=~banned, initial=np.inf) if banned.any() else cost.min(-1)


def _orient(weights: np.ndarray, costs: np.ndarray, banned: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Negate, in place, each measure whose limit is nearer to its largest value than to its least."""
    signs = np.ones(len(limits))
    for i, cost in enumerate(costs):
        if limits[i] > np.vdot(weights, row_minima(cost, banned) / 2 - row_minima(-cost, banned) / 2):
            signs[i] = -1
            cost *= -1
    return signs


def _shift(
    weights: np.ndarray, costs: np.ndarray, banned: np.ndarray, limits: np.ndarray, signs: np.ndarray, equality: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Subtract the row minima and ban what an exhausted limit excludes, in place. Returns the room that is left."""
    room, uncertainty = limits.copy(), np.zeros(len(limits))
    magnitudes = np.zeros(costs.shape[:-1])
    changed = True
    while changed:
        for i, cost in enumerate(costs):
            minima = row_minima(cost, banned)
            offset = minima.flat[weights.argmax()]  # a common offset must not cost the limit its digits
            room[i] = room[i] - offset - np.vdot(weights, minima - offset)
            uncertainty[i] += np.vdot(weights, np.abs(minima - offset))
            magnitudes[i] += np.abs(minima)
            cost -= minima[..., None]
            cost[banned] = 0
        rounding = 32 * EPSILON * (weights * magnitudes).sum((1, 2))
        if (room < -rounding).any():
            raise out_of_reach(limits * signs, (limits - np.minimum(room, 0)) * signs)
        changed = False
        steps = costs.min((1, 2, 3), where=costs > 0, initial=np.inf)
        exhausted = room <= np.where(steps < np.inf, EPSILON * uncertainty + 1e-20 * steps, rounding)
        for i in np.flatnonzero(exhausted).tolist():
            worse = costs[i] > 4 * EPSILON * magnitudes[i][..., None]
            banned |= worse
            costs[i], room[i] = 0, 0
            if changed := bool(worse.any()):
                break
    if len(room) > 1 and equality:  # dependent equations agree only as far as the limits were rounded
        uncertainty += (weights * magnitudes).sum((1, 2)) + np.abs(limits)
    return room, uncertainty


def out_of_reach(limits: np.ndarray, nearest: np.ndarray) -> InfeasibleError:
    """The error for infeasible ``limits``, which names the ``nearest`` feasible ones."""
    if len(limits) == 1:
        end = "least" if nearest[0] >= limits[0] else "largest"
        message = f"No channel meets the limit {limits[0]:.15g}: the {end} feasible distortion is {nearest[0]:.15g}."
        return InfeasibleError(message, least=float(nearest[0]))
    asked, found = (", ".join(f"{value:.12g}" for value in values) for values in (limits, nearest))
    message = f"No channel meets the limits ({asked}) together. The nearest feasible limits are ({found})."
    return InfeasibleError(message, least=tuple(nearest.tolist()))


def nearest_feasible(joint: np.ndarray, measures: np.ndarray, limits: np.ndarray, equality: bool) -> np.ndarray:
    """Feasible limits whose largest move, as a share of each measure's range, is least.

    A linear program over mixtures of deterministic channels, which are generated as they are needed. Each group of
    inputs has a mixture of its own, which takes far fewer rounds than one for all.
    """
    from scipy.optimize import linprog

    kept = np.isfinite(limits)
    weights = joint if measures.shape[1] > 1 else joint.sum(0, keepdims=True)
    rows = measures[kept][:, weights > 0] * weights[weights > 0][:, None]
    banned = np.isinf(rows).any(0)
    rows[:, banned] = 0

    groups = min(rows.shape[1], INPUT_GROUPS)
    firsts = np.arange(groups) * rows.shape[1] // groups

    def extremes(prices: np.ndarray) -> np.ndarray:
        """Each group's share of the means, under the cheapest channel."""
        best = np.where(banned, np.inf, np.tensordot(prices, rows, 1)).argmin(1)
        return np.add.reduceat(rows[:, np.arange(len(best)), best], firsts, 1).T

    axes = np.eye(len(rows))
    starts = np.array([extremes(axis) for axis in (np.vstack([axes, -axes]) if equality else axes)])
    spans = np.ptp([*starts.sum(1), limits[kept]], axis=0)
    sides = np.diag(1 / np.where(spans > 0, spans, 1))
    sides = np.vstack([sides, -sides]) if equality else sides
    origin, room = starts[0], sides @ (limits[kept] - starts[0].sum(0))
    corners = {(group, *corner) for start in starts for group, corner in enumerate(start - origin)}
    for _ in range(500):
        table = np.array(sorted(corners))
        moves, members = table[:, 1:].T, table[:, 0] == np.arange(groups)[:, None]
        objective, excess = np.r_[np.zeros(len(table)), 1], np.c_[sides @ moves, -np.ones(len(sides))]
        program = linprog(objective, excess, room, np.c_[members, np.zeros(groups)], np.ones(groups), (0, None))
        prices = -program.ineqlin.marginals @ sides
        found = extremes(prices) - origin
        cheaper = np.flatnonzero(found @ prices < program.eqlin.marginals - 1e-14)
        corners.update((group, *found[group]) for group in cheaper)
        if len(corners) == len(table):
            break
    shares = np.maximum(program.x[:-1], 0)
    nearest = limits.copy()
    nearest[kept] = origin.sum(0) + moves @ (shares / (members @ shares @ members))
    return nearest if equality else np.maximum(nearest, limits)
