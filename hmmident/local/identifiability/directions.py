"""Invisible directions as users get them, and the parameters to fix so that none is left."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from hmmident.algebra.floating import Reals
from hmmident.errors import ModelError
from hmmident.local.identifiability import exact
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.finding import Finding, Kernel
from hmmident.local.identifiability.floating import by_singular_values
from hmmident.local.identifiability.points import sample_values
from hmmident.local.identifiability.sketches import MAX_COLUMNS
from hmmident.local.identifiability.visible import check_size

MAX_ENTRIES = 50_000_000


def invisible_directions(
    design: Design, finding: Finding, rng: np.random.Generator
) -> tuple[dict[str, Fraction | float], np.ndarray | None]:
    """A point of the design, and the invisible directions there."""
    inner, size = finding.design, len(design.names)
    if finding.rank is None or finding.rank == size:
        # The rank is not checked here, so the grid is too fine to meet a singular point.
        values = sample_values(design, rng, 10**15)
        return _public(design, values), None if finding.rank is None else np.zeros((0, size))
    if (size - finding.rank) * size > MAX_ENTRIES:
        raise ModelError(f"{size - finding.rank:,} directions of {size:,} entries are past the limit, {MAX_ENTRIES:,}.")
    if finding.kernel:
        values, rows = finding.kernel.point.scalars, _readable(finding.kernel)
    else:
        values, rows = _exact(inner, _inner_rank(design, finding), rng)
    if inner.source is not design.source:
        values, rows = _entry_values(design, inner), _widened(design, inner, rows)
    rows.flags.writeable = False
    return _public(design, values), rows


def with_evidence(design: Design, finding: Finding) -> Finding:
    """A floating finding that came from a count alone, with the kernel that further questions need."""
    if design.source.exact or finding.kernel or finding.failure_probability is not None:
        return finding
    if finding.rank in (None, len(design.names)):
        return finding
    check_size(finding.design, MAX_COLUMNS, "invisible directions in floating point")
    measured = by_singular_values(finding.design, _inner_rank(design, finding))
    if measured.rank != _inner_rank(design, finding) or measured.kernel is None:
        raise ModelError("The rank follows from a count, but floating point cannot separate the invisible directions.")
    return replace(finding, kernel=measured.kernel)


def _inner_rank(design: Design, finding: Finding) -> int:
    return finding.least - len(design.names) + len(finding.design.names)


def _public(design: Design, values: dict[str, Fraction]) -> dict[str, Fraction | float]:
    return {key: value if design.source.exact else float(value) for key, value in values.items()}


def _exact(design: Design, rank: int, rng: np.random.Generator) -> tuple[dict[str, Fraction], np.ndarray]:
    for grid in (20, 100, 100, 10**4, 10**8):
        values = sample_values(design, rng, grid)
        if (rows := exact.directions(design, rank, values, rng)) is not None:
            return values, rows
    raise ModelError("No point of the model's rank was found. Give values.")


def _readable(kernel: Kernel) -> np.ndarray:
    """The directions with a 1 for one parameter each, and with what is noise set to zero."""
    if not len(kernel.basis):
        return kernel.basis.copy()
    rows, pivots = Reals(0.5).rref(kernel.basis[:, ::-1])
    rows, pivots = rows[::-1, ::-1], (rows.shape[1] - 1 - pivots)[::-1]
    rows = np.where(np.abs(rows) > min(kernel.error, 1e-12), rows, 0.0)
    return rows / kernel.scales * kernel.scales[pivots, None]


def _entry_values(design: Design, inner: Design) -> dict[str, Fraction]:
    numbers = (block.rational.ravel().tolist() for block in inner.source.at().blocks)
    pairs = zip(design.starred, numbers, strict=True)
    return {key: entries[place] for block, entries in pairs for key, place in block.star_parameters()}


def _widened(design: Design, inner: Design, rows: np.ndarray) -> np.ndarray:
    """Directions in some of the entries, as directions in all of the design's parameters."""
    columns = dict(zip(inner.names, rows.T, strict=True))
    entries = inner.parametrization.expressions
    columns |= {key: -sum(columns[name] for name in entries[place].names) for key, place in inner.remainders.items()}
    wide = np.full((len(rows), len(design.names)), Fraction(0) if rows.dtype == object else 0.0)
    for k, key in enumerate(design.names):
        if key in columns:
            wide[:, k] = columns[key]
    return wide


def parameters_to_fix(finding: Finding, rng: np.random.Generator) -> tuple[str, ...] | None:
    """Columns on which the invisible directions are independent, late ones first."""
    inner = finding.design
    if finding.rank is None:
        return None
    if finding.kernel:
        free = len(inner.names) - 1 - Reals(0.5).rref(finding.kernel.basis[:, ::-1])[1]
    elif not exact.has_residues(inner):
        free = exact.in_balls(inner, exact.real_values(inner, rng), lambda space: space.echelon.free, rng)
    else:
        check_size(inner, kind="listing the parameters to fix")
        space = (finding.spaces or exact.by_words(inner, rng).spaces)[0]
        free = np.delete(np.arange(len(inner.names)), space.rref[1])
    return tuple(inner.names[k] for k in sorted(free.tolist()))
