"""The rank of a floating-point design: the least that any model within its rounding has, or bounds on that.

A singular value counts as non-zero when it stands well above the change that rounding makes in the matrix, or when it
hardly moves as the entries move within their rounding. It counts as zero when it is below that change and also grows
severalfold with such moves. Between the two the rank is undecided, unless many-digit arithmetic settles it.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmident.algebra.echelon import Echelon
from hmmident.algebra.fields import Array
from hmmident.algebra.floating import CLEAR_GAP, EPSILON, RR
from hmmident.local.identifiability.balls import FEWEST_BITS, Balls, PrecisionLostError, with_balls
from hmmident.local.identifiability.chance import CONTROL, FINE, SHARP, SURE_GAP
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.finding import Finding, Kernel
from hmmident.local.identifiability.letters import Ties
from hmmident.local.identifiability.rounding import Frames, Rounded, fixed_draws
from hmmident.local.identifiability.sketches import MAX_COLUMNS, Equations, sketch
from hmmident.local.identifiability.visible import check_work, word_times
from hmmident.local.identifiability.words import full_spread, sweep_words
from hmmident.models.chain import Chain
from hmmident.models.precision import Precision

PAST_THE_LIMIT = f"a count alone, as singular values are limited to {MAX_COLUMNS:,} parameters"

_REACH = 3.0
"""Test points lie this many errors away."""

_TINY = 1e-7
"""Below this, an entry can make a singular value as small as a rounding error."""

_MAX_BALL_WORK = 1.5e6


class _Spectrum(NamedTuple):
    least: int
    most: int
    gap: float
    values: np.ndarray
    vectors: np.ndarray
    floor: float
    noise: float
    nearby: list[np.ndarray]


class _Experiment:
    """One design's matrix, at its point and around it."""

    def __init__(self, rounded: Rounded, equations: list[Equations | None]) -> None:
        self.rounded, self.equations = rounded, equations
        self.base = sketch(rounded.point, equations)
        self.scales = np.where(self.base.sizes > 0, np.sqrt(self.base.sizes), 1.0)
        self.matrix = self.base.matrix / self.scales

    def nearby(self, shift: int, reach: float, precision: Precision | None = None) -> np.ndarray:
        point = self.rounded.shifted(RR, 1 + shift, reach, precision)
        return sketch(point, self.equations, reach, shift).matrix / self.scales

    def spectrum(self, upper: int) -> _Spectrum:
        _, values, vectors = np.linalg.svd(np.linalg.qr(self.matrix, mode="r"))
        floor = 8 * EPSILON * max(values[0], 1) * (1 + 0.1 / self.base.weakest)
        shifts = range(3 if len(values) < 400 else 1)
        nearby = [self.nearby(shift, _REACH) for shift in shifts]
        noise = floor + max(_norm(other - self.matrix) for other in nearby) * 2 / _REACH
        least = most = min(upper, int((values > CLEAR_GAP * noise).sum()))
        gaps = np.append(1, values) / np.maximum(np.append(values, noise), floor)
        if least < upper:
            others = np.array([np.linalg.svd(other, compute_uv=False) for other in nearby + self._opposite(nearby)])
            steady = (np.abs(others - values).max(axis=0) < values / 4) & (values > CLEAR_GAP * floor)
            explained = (values <= noise) & ((values <= floor) | (others.max(axis=0) >= 2 * values))
            least += int(np.cumprod(steady[least:upper]).sum())
            zeros = int(np.cumprod(explained[least:upper][::-1]).sum())
            # Values that grow can pass true ones and hide them, so zeros need a gap above them. A single one does not,
            # if the rounding is so fine that no model comes that close to a redundant one by chance.
            fine = max(self.rounded.precision) < FINE
            wide = CLEAR_GAP if least == upper - zeros else SURE_GAP
            most = next((k for k in range(upper - zeros, upper) if gaps[k] > wide), upper - (zeros > 0 and fine))
            least -= bool(least and least == most < upper and gaps[least] <= CLEAR_GAP)
        return _Spectrum(least, most, float(gaps[least]), values, vectors, floor, noise, nearby)

    def _opposite(self, nearby: list[np.ndarray]) -> list[np.ndarray]:
        if len(nearby) == 1:
            return [2 * self.matrix - nearby[0]]
        return [self.nearby(shift, -_REACH) for shift in range(len(nearby))]

    @property
    def has_rare_state(self) -> bool:
        """Whether the error of R covers a state's whole share in it, and so whatever is seen through that state."""
        shares = ((np.linalg.norm(found.pasts, axis=0), found.tolerance) for found in self.equations if found)
        return any(((share > 0) & (share < tolerance)).any() for share, tolerance in shares)

    @cached_property
    def control(self) -> np.ndarray:
        """The singular values at a point some way off. Where those are small too, small values say nothing."""
        return np.linalg.svd(self.nearby(0, 1.0, CONTROL), compute_uv=False)

    def is_sharp(self, spectrum: _Spectrum, index: int) -> bool:
        """Whether a singular value is far larger at the control point than anywhere within the rounding."""
        within = (np.linalg.svd(other, compute_uv=False)[index] for other in [self.matrix, *spectrum.nearby])
        return bool(self.control[index] > SHARP * max(max(within) / _REACH, spectrum.floor))


def _norm(matrix: np.ndarray) -> float:
    """The largest singular value, nearly."""
    block = matrix.T @ fixed_draws().normal(size=(len(matrix), 4))
    for _ in range(3):
        block = matrix.T @ (matrix @ np.linalg.qr(block)[0])
    return float(np.linalg.norm(matrix @ np.linalg.qr(block)[0], 2))


def by_singular_values(design: Design, upper: int, frames: Frames | None = None) -> Finding:
    """The rank, given that it is at most ``upper``. ``frames`` are those of the design's one chain, if known."""
    size = len(design.names)
    if size > MAX_COLUMNS:
        return Finding(design, 0, upper, PAST_THE_LIMIT)
    if not size:
        return Finding(design, 0, 0, "there are no unknowns", frozenset())
    rounded = Rounded(design)
    equations = [_equations(rounded, chain, frames) for chain in design.model.cohorts]
    check_work(
        design,
        [
            word_times(rounded.point, chain, fixed_draws())[: 1 if found else None]
            for chain, found in zip(design.model.cohorts, equations, strict=True)
        ],
    )
    experiment = _Experiment(rounded, equations)
    if experiment.base.weakest < 3 * max(rounded.precision):
        experiment = _Experiment(rounded, [None] * len(equations))
    spectrum, by_words = experiment.spectrum(upper), None in experiment.equations
    method = "singular values of " + ("words' gradients" if by_words else "the equations of invisible directions")
    finding = Finding(design, spectrum.least, spectrum.most, method, gap=spectrum.gap)
    if spectrum.least < upper:
        blurred = rounded.smallest < _TINY or experiment.has_rare_state
        blurred = blurred or (by_words and experiment.control[upper - 1] <= 1e-12 * experiment.control[0])
        if experiment.base.doubtful or (blurred and not _is_plainly_zero(experiment, spectrum)):
            finding = replace(finding, most=upper)
        if by_words and finding.most < upper:
            finding = replace(finding, sharp=experiment.is_sharp(spectrum, finding.most))
        if finding.rank is None or by_words or spectrum.noise < 1e-12:
            finding = _settled_by_digits(finding, experiment, upper)
    return _with_kernel(finding, experiment, spectrum) if finding.rank is not None else finding


def _equations(rounded: Rounded, chain: Chain, frames: Frames | None) -> Equations | None:
    if chain.time_varying:
        return None
    return Equations.of(frames or Frames(rounded.point, chain), len(rounded.design.names))


def _is_plainly_zero(experiment: _Experiment, spectrum: _Spectrum) -> bool:
    """Whether the rank is as high as the dimensions of R and O, or the unknowns that touch anything, allow."""
    return spectrum.least >= experiment.matrix.any(axis=0).sum() and experiment.rounded.smallest > 1e-30


def _with_kernel(finding: Finding, experiment: _Experiment, spectrum: _Spectrum) -> Finding:
    design, rank = finding.design, finding.least
    if rank == len(design.names):
        return replace(finding, moved=frozenset())
    seen, basis, values = spectrum.vectors[:rank], spectrum.vectors[rank:], spectrum.values[:rank]
    inverse = (experiment.matrix @ seen.T / values**2) @ seen
    drifts = np.array([(basis @ (other - experiment.matrix).T) @ inverse for other in spectrum.nearby])
    error = np.linalg.norm(drifts, axis=2).max(initial=0) + CLEAR_GAP * spectrum.floor / values.min(initial=1)
    kernel = Kernel(
        experiment.rounded.point, basis, experiment.scales, drifts, float(error), experiment.rounded.smallest
    )
    gradients = np.concatenate([np.eye(len(design.names)), kernel.point.remainder_gradients()])
    flags = kernel.moves(gradients)
    moved = frozenset(key for key, flag in zip([*design.names, *design.remainders], flags, strict=True) if flag)
    return replace(finding, kernel=kernel, moved=None if None in flags else moved)


def _settled_by_digits(finding: Finding, experiment: _Experiment, upper: int) -> Finding:
    """Test in hundreds of digits whether a largest non-zero minor could vanish within the rounding."""
    rounded, design, chains = experiment.rounded, finding.design, finding.design.model.cohorts
    times = [word_times(rounded.point, chain, fixed_draws()) for chain in chains]
    steps = sum(len(seen) * chain.size**2 for chain, seen in zip(chains, times, strict=True))
    if upper * (steps + upper * len(design.names)) > _MAX_BALL_WORK or experiment.base.doubtful:
        return finding

    def gradients(field: Balls, shift: int, reach: float) -> Array:
        rng, ties = fixed_draws(), Ties(rounded.precision)
        point = rounded.shifted(field, shift, reach)
        spreads = ((chain, full_spread(field, seen, upper + 4)) for chain, seen in zip(chains, times, strict=True))
        return sum(sweep_words(point, chain, spread, rng, ties).gradients() for chain, spread in spreads)

    def relative_change(field: Balls) -> float:
        from flint import arb_mat

        base, echelon = gradients(field, 0, 0.0), Echelon(field, len(design.names))
        echelon.extend(base)
        if len(echelon) < upper:
            return math.inf
        columns = np.sort(echelon.pivots[:upper])
        matrices = [base, *(gradients(field, shift, _REACH) for shift in (1, 2, 3))]
        first, *others = (arb_mat(matrix[:upper, columns].tolist()).det() for matrix in matrices)
        return max(float(abs(other / first - 1).upper()) for other in others)

    try:
        change = with_balls(relative_change, FEWEST_BITS - 8 * int(math.log2(max(rounded.smallest, 1e-320))))
    except (PrecisionLostError, ZeroDivisionError):
        return finding
    if change < 1 / CLEAR_GAP * _REACH:
        method = "a minor of words' gradients, in interval arithmetic, against its change within the rounding"
        return replace(finding, least=upper, most=upper, method=method, gap=_REACH / max(change, 1e-300))
    return finding
