"""``information``: how much a model's observations say about its parameters."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hmmident.errors import ModelError, quoted
from hmmident.local.information import sums
from hmmident.local.information.result import Information, Inverse, positive
from hmmident.local.likelihood.chart import Chart
from hmmident.local.likelihood.filters import LONGEST_BURN_IN, Filters
from hmmident.local.likelihood.guides import plan
from hmmident.local.likelihood.unknowns import FamilyChart, chart_of, shortened
from hmmident.models import Cohorts, Model
from hmmident.models.chain import MAX_LENGTH
from hmmident.models.laws import whole_number
from hmmident.progress import progress
from hmmident.results import listing

MAX_PARAMETERS = 1500
MAX_TANGENTS = 50_000_000

_WORK = 4e6
"""Simulation ends after this many multiples of its tolerance's reciprocal, in updates of one derivative."""


def information(
    model: Any,
    samples: float | None = None,
    *,
    length: int | None = None,
    theta: Any = None,
    precision: float = 0.01,
    spacing: float = 1.0,
    known_initial: bool = False,
    tolerance: float = 0.01,
    rng: Any = None,
) -> Information:
    """The Fisher information of the observed process, in a model's unknowns or in a family's ``theta``.

    It is for each observation of one long sequence, or for each sequence (of every cohort) where the model or
    ``length`` fixes their length. ``samples`` counts those, and gives expected standard errors; the report also
    says how many would give a standard error of ``precision``. A model with rates is seen every ``spacing``.
    Where words are too many to sum over, sequences are simulated until the standard errors are known to within
    the share ``tolerance``.

    >>> import hmmident as hi
    >>> coin = information(hi.HMM([[1]], [["p", "1-p"]], values={"p": 0.5}), samples=100)
    >>> coin.matrix.round(9).tolist(), round(coin.standard_errors["p"], 9), coin.samples_for(0.01)
    ([[4.0]], 0.05, 2500)
    """
    samples = None if samples is None else positive("samples", samples)
    precision, spacing = positive("precision", precision), positive("spacing", spacing)
    chart, generator = chart_of(model, known_initial), np.random.default_rng(rng)
    point = _point(chart, theta)
    lengths = _lengths(chart.model, None if length is None else whole_number("length", length, 1, MAX_LENGTH))
    entries, jacobian = chart.entries(point).copy(), chart.jacobian(point)
    if not np.isfinite(jacobian).all():
        raise ModelError("An entry has no derivative at the model's values, so the information is not defined.")
    entries[_at_zero(chart, entries) & (entries < 0.5)] = 0
    axes = _face(chart, entries, jacobian)
    filters = [Filters(chain, chart.slices, entries, jacobian @ axes, spacing) for chain in chart.model.at().cohorts]
    starts = [
        each.start() if own else each.settled(_only_class(each)) for each, own in zip(filters, lengths, strict=True)
    ]
    limits = _limits(chart, point, lengths, generator)
    gradients = chart.reported_gradients(point)
    names, values = chart.reported(point)
    wanted = ~np.isin(names, limits.impossible)
    with progress("Information") as show:
        found = _summed(filters, starts, lengths, limits.most, (gradients @ axes)[wanted], tolerance, generator, show)
    if isinstance(chart, FamilyChart):
        moved = np.linalg.norm(found.inverse.blind, axis=1) > 1e-6
        limits = limits._replace(impossible=tuple(key for key, is_moved in zip(names, moved, strict=True) if is_moved))
    root = found.inverse.root @ np.linalg.pinv(axes)
    _, singular, directions = np.linalg.svd(root) if root.size else (None, np.zeros(0), np.eye(len(point)))
    spectrum = np.zeros(len(point))
    spectrum[: found.inverse.rank] = singular[: found.inverse.rank] ** 2
    held = (
        wanted
        & (np.abs(gradients @ axes).max(axis=1, initial=0) <= 1e-12 * np.abs(axes).max(initial=0))
        & gradients.any(axis=1)
    )
    return Information(
        parameters=chart.names,
        values=dict(zip(names, values.tolist(), strict=True)),
        per="sequence" if lengths[0] else "observation",
        matrix=root.T @ root,
        spectrum=spectrum,
        directions=directions,
        rank=limits.rank,
        impossible=tuple(key for key in names if key in limits.impossible),
        boundary=tuple(key for key, is_held in zip(names, held, strict=True) if is_held),
        samples=samples,
        precision=precision,
        method="simulation" if found.simulated else "exact sums",
        simulated=found.simulated,
        simulation_error=found.error,
        notes=(*limits.notes, *_notes(filters, found, spacing)),
        _chart=chart,
        _point=point,
        _axes=axes,
        _inverse=found.inverse,
        _is_estimable=limits.is_estimable,
    )


def _point(chart: Chart, theta: Any) -> np.ndarray:
    if not chart.names:
        raise ModelError("The model has no unknowns, so there is nothing to be informed about.")
    if len(chart.names) > MAX_PARAMETERS or len(chart.names) * chart.size > MAX_TANGENTS:
        raise ModelError(
            f"The model has {len(chart.names):,} parameters in {chart.size:,} entries. The information takes "
            f"{MAX_PARAMETERS:,} parameters, and {MAX_TANGENTS:,} for the product of the two."
        )
    if theta is None:
        chart.model.require_values("The information")
        return chart.given
    if not isinstance(chart, FamilyChart):
        raise ModelError(f"theta goes with an exponential family. Give a model values instead of {quoted(theta)}.")
    chart.model_at(theta)
    return np.asarray(theta, dtype=float).reshape(len(chart.names))


def _lengths(model: Model, length: int | None) -> list[int | None]:
    lengths = [min(filter(None, (chain.length, length)), default=None) for chain in model.cohorts]
    if len(lengths) > 1 and not all(lengths) and (any(lengths) or not all(c.stationary for c in model.cohorts)):
        raise ModelError("Give length: the information of these cohorts is for sequences of a known length.")
    return lengths


def _only_class(filters: Filters) -> np.ndarray:
    if len(classes := filters.classes()) > 1:
        labels = filters.chain.state_labels
        names = (f"{{{listing((labels[k] for k in states), 5)}}}" for states in classes)
        raise ModelError(
            f"One long sequence ends in just one of the closed classes {listing(names, 4)}, so there is no one "
            "information for each observation. Give length, for the information in each sequence of that length."
        )
    return classes[0]


def _at_zero(chart: Chart, entries: np.ndarray) -> np.ndarray:
    """The unknown probabilities and rates that are zero or, if they complete a row, zero up to rounding."""
    kinds, zero = chart.kinds, entries <= 0
    zero[[k for k, entry in chart.expressions.items() if entry.kind == "sum" and entries[k] < 1e-15]] = True
    return chart.is_unknown & (
        (zero & np.isin(kinds, ("probabilities", "rates", "unit"))) | ((kinds == "unit") & (entries >= 1))
    )


def _face(chart: Chart, entries: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """Directions that keep the entries on the boundary there, each scaled to move its entries by their own size."""
    units = np.where(np.isin(chart.kinds, ("probabilities", "unit")), np.sqrt(np.abs(entries)), np.abs(entries))
    for law, _ in chart.leaves():
        if "mean" in law.parameters:
            means, spread = (chart.places(block) for block in law.parameters.values())
            units[means] = sds = entries[spread] if law.family == "normal" else np.sqrt(entries[spread].diagonal())
            units[spread] = sds if law.family == "normal" else np.outer(sds, sds)
    held = _at_zero(chart, entries)
    lengths = np.linalg.norm(jacobian[~held] / np.maximum(units[~held, None], 1e-100), axis=0)
    axes = np.diag(1 / np.where(lengths > 0, lengths, 1))
    if not (normals := jacobian[held] @ axes).any():
        return axes
    _, values, rows = np.linalg.svd(normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300))
    return axes @ rows[int((values > 1e-10).sum()) :].T


class _Limits(NamedTuple):
    """What the exact rank rules out."""

    rank: int | None
    most: int
    impossible: tuple[str, ...]
    is_estimable: Callable[[Any], bool | None] | None
    notes: tuple[str, ...] = ()


def _limits(chart: Chart, point: np.ndarray, lengths: list[int | None], rng: np.random.Generator) -> _Limits:
    from hmmident.local.identifiability import identifiability

    size, model = len(point), chart.model
    if isinstance(chart, FamilyChart):
        visible = chart.rank if point.any() else size - len(chart.family.redundant)
        return _Limits(visible, visible, (), None)
    if any(own != chain.length for chain, own in zip(model.cohorts, lengths, strict=True)):
        chains = [shortened(chain, own or MAX_LENGTH) for chain, own in zip(model.cohorts, lengths, strict=True)]
        model = Cohorts(chains) if isinstance(model, Cohorts) else chains[0]
    found = identifiability(model, rng=rng)
    rank, names = found.rank, found.unidentifiable
    notes: tuple[str, ...] = ()
    if not lengths[0] and found.one_sequence and not model.cohorts[0].stationary:
        _, rank, names = found.one_sequence[0]
        if lost := [key for key in names or () if key not in (found.unidentifiable or ())]:
            notes = (f"Many independent sequences would determine {listing(lost)}: give their length.",)
    if rank is None or names is None:
        notes = (*notes, "The exact rank is undecided: at the precision of its entries the model may be redundant.")
    if found.singular:
        notes = (
            *notes,
            "This point is singular: the information vanishes here in directions where nearby it does not.",
        )
    most = found.rank_bounds[1] if rank is None else rank
    return _Limits(rank, most, names or (), found.is_estimable if found.deficiency else None, notes)


class _Sum(NamedTuple):
    inverse: Inverse
    simulated: int = 0
    error: float = 0.0
    memory: float = 0.0


def _summed(
    filters: list[Filters],
    starts: list[np.ndarray],
    lengths: list[int | None],
    rank: int,
    gradients: np.ndarray,
    tolerance: float,
    rng: np.random.Generator,
    show: Callable[[str], None],
) -> _Sum:
    """Exact sums for the cohorts that allow them, and batches of simulation for the others."""
    size, tolerance = filters[0].duals - 1, positive("tolerance", tolerance)
    exact, jobs = np.zeros((size, size)), []
    for each, start, length in zip(filters, starts, lengths, strict=True) if size else ():
        if (root := sums.enumerated(each, start, length)) is None:
            jobs.append(plan(each, start, length, rng))
        else:
            exact = sums.joined(exact, root)
    if not jobs:
        return _Sum(Inverse.of(exact, rank))
    draws = np.array([sums.batch_size(job.filters) * len(job.weights) for job in jobs])
    drawn, work = int(draws.sum()), draws @ [job.filters.size * job.filters.duals + 30 for job in jobs]
    # Too short a simulation of a slow chain sees no moves, and cannot tell that it has missed them.
    stay = max(job.filters.size * job.memory for job in jobs) + 1e-9
    groups, batches = np.zeros((sums.GROUPS, size, size)), 0
    while True:
        groups, batches = sums.joined(groups, *(sums.simulated(job, rng) for job in jobs)), batches + 1
        inverse = Inverse.of(sums.joined(exact, groups.reshape(-1, size) / math.sqrt(batches * sums.GROUPS)), rank)
        error, moves = _relative_error(groups / math.sqrt(batches), inverse, gradients), batches * drawn / stay
        error = error if moves > 300 else max(error, 0.5 / math.sqrt(moves))
        if error <= tolerance or batches * work > _WORK / tolerance:
            return _Sum(inverse, batches * drawn, min(error, 1.0), max(job.memory for job in jobs))
        show(f"{batches * drawn:,} observations simulated, error {error:.1%}")


def _relative_error(groups: np.ndarray, inverse: Inverse, gradients: np.ndarray) -> float:
    """The largest standard error, from simulation, of any parameter's standard error, as a share of it."""
    white = gradients @ inverse.spread
    variances = np.vecdot(white, white)
    shares = np.array([((root @ inverse.spread @ white.T) ** 2).sum(axis=0) for root in groups])
    return float((shares.std(axis=0, ddof=1) / (variances + 1e-300)).max(initial=0) / math.sqrt(len(groups)) / 2)


def _notes(filters: list[Filters], found: _Sum, spacing: float) -> list[str]:
    notes = []
    if any(each.chain.continuous_time for each in filters):
        notes.append(f"Observations are {spacing:g} apart in time.")
    if found.memory > LONGEST_BURN_IN / 3:
        notes.append("The chain moves so slowly that the simulation may not have settled: take the figures as rough.")
    if found.inverse.unresolved:
        notes.append("Some directions are too weak for floating point: their sample sizes are lower bounds.")
    return notes
