"""Chooses, for a design, the cheapest method that decides its rank."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hmmident.algebra.floating import RR
from hmmident.equivalence.systems.partitions import lumping
from hmmident.errors import ModelError
from hmmident.local.identifiability import dimensions, theory
from hmmident.local.identifiability.chance import FINE, SURE_GAP, has_sure_dimensions, is_sharp
from hmmident.local.identifiability.corollary import States
from hmmident.local.identifiability.design import Design, entry_names
from hmmident.local.identifiability.exact import FAILURE_PROBABILITY, by_words, has_residues
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.floating import PAST_THE_LIMIT, by_singular_values
from hmmident.local.identifiability.points import Numbers
from hmmident.local.identifiability.rounding import Frames, Rounded, fixed_draws, precision_of
from hmmident.local.identifiability.sketches import MAX_COLUMNS
from hmmident.local.identifiability.visible import MAX_PARAMETERS
from hmmident.models.chain import Chain

_LARGE = 400
_SLIGHTEST_MOVE = 1e-7


def find(design: Design, rng: np.random.Generator, with_generic: bool = True) -> tuple[Finding, Finding | None]:
    """The finding at the design's point, and the generic one if that is within the size limits."""
    if not design.source.exact:
        return _floating(design, rng)
    finding = exact_finding(design, rng)
    if finding.least == len(design.names) or not design.has_values:
        return finding, finding
    return finding, (_generic(design, rng) if with_generic else None)


def _generic(design: Design, rng: np.random.Generator) -> Finding | None:
    try:
        return exact_finding(design.varied(generic=True), rng)
    except ModelError:
        return None


def _regular(design: Design, **certainty: float) -> Finding:
    size = len(design.names)
    return Finding(design, size, size, theory.REGULAR, frozenset(), unique=True, **certainty)  # type: ignore[arg-type]


def exact_finding(design: Design, rng: np.random.Generator) -> Finding:
    """The rank with the model's numbers taken as exact."""
    chain, size = theory.only_chain(design), len(design.names)
    if not size:
        return Finding(design, 0, 0, "there are no unknowns", frozenset(), 0.0)
    if chain and theory.is_regular(design, chain, rng):
        return _regular(design, failure_probability=0.0)
    if chain and design.is_free and _is_large(design, chain):
        counted = dimensions.exactly(design, chain, rng)
        if counted and counted.moved is not None:
            return counted
        narrow = None if chain.steps[0].joint else _narrowed(design, chain, rng)
        if counted and counted.most < size and len((narrow or design).names) > MAX_PARAMETERS:
            return counted
        if narrow:
            finding = theory.widened(design, by_words(narrow, rng))
            return replace(finding, failure_probability=FAILURE_PROBABILITY)
    return by_words(design, rng)


def _is_large(design: Design, chain: Chain) -> bool:
    """Whether theory is worth trying on an irregular model."""
    return len(design.names) > _LARGE or chain.size > 30


def _narrowed(design: Design, chain: Chain, rng: np.random.Generator) -> Design | None:
    numbers, states = theory.numbers_of(design, rng, words=5), np.zeros(chain.size, dtype=bool)
    for _ in range(2):
        system = theory.modular_system(design, chain, rng, numbers)
        found = States(system)
        if found.entangled().all() or not theory.is_split(system.field, found, *theory.modular_bases(system)):
            return None
        if not theory.is_long_enough(design, chain, system):
            return None
        states |= found.entangled()
    narrow = theory.narrowed(design, chain, numbers, states)
    return narrow if narrow.source.parameters else None


def _floating(design: Design, rng: np.random.Generator) -> tuple[Finding, Finding | None]:
    chain, size, frames = theory.only_chain(design), len(design.names), None
    if not size:
        return (finding := exact_finding(design, rng)), finding
    if chain:
        direct = design.is_free and design.is_one_point
        frames = Frames(Numbers(design, RR, design.source.at()) if direct else Rounded(design).point, chain)
        if frames.regular_gap and theory.entries_decide(design, chain, rng) and frames.is_long_enough:
            return (finding := _regular(design, gap=frames.regular_gap)), finding
    generic = _generic(design, rng)
    upper = generic.most if generic else size
    finding = _measured(design, upper, frames)
    if finding.method.startswith(PAST_THE_LIMIT) and finding.most == size and not _lacks_digits(design, frames):
        raise ModelError(
            f"The model has {size:,} parameters; in floating point the limit for its structure is {MAX_COLUMNS:,}. "
            "Larger models need free entries, long sequences and a clearly invertible transition matrix."
        )
    unclear = _is_unclear(finding, upper, size)
    if finding.most < upper and (most := _beyond_chance(finding, upper, frames)) > finding.most:
        finding = Finding(design, finding.least, most, finding.method, gap=finding.gap, nearest=finding.rank)
        unclear = True
    if frames and finding.rank is not None and (finding.least < upper or finding.gap is None):
        finding = replace(finding, gap=min(finding.gap or math.inf, frames.gap))
    if unclear:
        finding = _bounded_exactly(design, finding, rng)
    if generic and finding.least == generic.most and finding.failure_probability is None:
        finding = _like_neighbours(design, finding, generic, rng)
    return finding, generic


def _is_unclear(finding: Finding, upper: int, size: int) -> bool:
    """Whether the numbers as stored are worth asking: for a verdict, or for what moves at a singular point."""
    if finding.rank is None:
        return finding.most == upper and size <= MAX_PARAMETERS
    blurred = finding.moved is None or (finding.kernel is not None and finding.kernel.error > _SLIGHTEST_MOVE)
    return blurred and finding.most < upper and size <= _LARGE


def _lacks_digits(design: Design, frames: Frames | None) -> bool:
    """Whether the rounding alone keeps Corollary 2 from a model."""
    return bool(frames and design.is_free and frames.system.emission is not None and not is_sharp(frames.states))


def _like_neighbours(design: Design, finding: Finding, generic: Finding, rng: np.random.Generator) -> Finding:
    """At the generic rank the directions move what they do nearby, however slightly, unless exact numbers deny it."""
    if finding.moved is not None and generic.moved and generic.moved - finding.moved and len(design.names) <= _LARGE:
        stored = _bounded_exactly(design, finding, rng)
        if stored is not finding and stored.moved != generic.moved:
            return stored
    return replace(finding, moved=generic.moved, follows_generic=True)


def _beyond_chance(finding: Finding, upper: int, frames: Frames | None) -> int:
    """The bound on the rank that is left when a near singular model may be a coincidence."""
    design = finding.design
    if max(precision_of(design)) >= FINE or not finding.sharp:
        return upper
    every = [frames] if frames else _frames_of_cohorts(design)
    if not all(is_sharp(each.states) for each in every):
        return upper
    sure = all(each.gap == math.inf or has_sure_dimensions(each.states, each.spaces) for each in every)
    return finding.most if sure and (finding.rank is None or (finding.gap or math.inf) > SURE_GAP) else upper - 1


def _frames_of_cohorts(design: Design) -> list[Frames]:
    point = Rounded(design).point
    return [Frames(point, chain) for chain in design.model.cohorts if not chain.time_varying]


def _measured(design: Design, upper: int, frames: Frames | None) -> Finding:
    if frames and design.is_free and design.is_one_point and frames.bases and frames.is_long_enough:
        if _is_large(design, frames.chain):
            if (counted := _counted(frames)).moved is not None:
                return counted
            upper = min(upper, counted.most)
        if frames.entangled is not None and not frames.doubtful:
            narrow = theory.narrowed(design, frames.chain, design.source.at(), frames.entangled)
            if narrow.source.parameters:
                upper -= len(design.names) - len(narrow.names)
                return theory.widened(design, by_singular_values(narrow, upper, frames))
    return by_singular_values(design, upper, frames)


def _counted(frames: Frames) -> Finding:
    design, chain, bases = frames.design, frames.chain, frames.bases
    assert bases is not None
    splits = frames.entangled is not None and not frames.doubtful and frames.states.has_clear_labels
    labels = frames.states.labels if splits and theory.laws_are_determined(chain.at()) else None
    shape = dimensions.Shape(frames.field, frames.system, *bases, labels, frames.system_precision)
    return dimensions.count(design, chain, shape, fixed_draws())


def _bounded_exactly(design: Design, finding: Finding, rng: np.random.Generator) -> Finding:
    """What is invisible for the numbers exactly as stored is invisible within their rounding."""
    if not design.has_values or not has_residues(design):
        return finding
    try:
        stored = exact_finding(design, rng)
    except ModelError:
        return finding
    if stored.most == finding.least:
        return replace(stored, gap=finding.gap)
    return replace(finding, most=stored.most) if finding.least < stored.most < finding.most else finding


def is_nearly_redundant(design: Design, rank: int | None, rng: np.random.Generator) -> bool:
    """Whether a model of lower rank is found within the rounding that exact decimals would have."""
    rounded = design.source.as_rounded()
    if rounded is None or not rank or not design.has_values:
        return False
    chain = theory.only_chain(design)
    if chain and not design.source.parameters and not (chain.has_laws or chain.continuous_time):
        # Coarse decimals leave no gap between singular values, but states with one future can still be seen.
        system, error = rounded.cohorts[0].system(RR), rounded.precision.error

        def raised(entries: Any) -> Any:
            return None if entries is None else entries + error(entries) * ((entries > 0) & (entries < 1))

        upper = replace(system, matrices=raised(system.matrices), emission=raised(system.emission))
        if rank == len(design.names) and lumping(system, upper).max() + 1 < chain.size and (system.matrices > 0).all():
            return True
    if max(len(design.names), 10 * sum(member.size for member in design.source.cohorts)) > _LARGE:
        return False
    finding = find(Design(rounded, design.known_initial, design.zeros), rng)[0]
    return (nearest := finding.nearest if finding.rank is None else finding.rank) is not None and nearest < rank


def in_the_long_run(design: Design, finding: Finding, states: np.ndarray, rng: np.random.Generator) -> Finding:
    """The finding for one long sequence that has settled in the closed class ``states``."""
    chain = design.source.cohorts[0]
    if finding.unique and len(states) == chain.size and chain.initial_block:
        # Corollary 2 holds from the stationary law too, so just the start is lost.
        start, *others = design.starred
        shared = start.written and any(set(start.parameters) & set(block.parameters) for block in others)
        if not shared:
            names = set(start.parameters)
            moved = names | set(entry_names(start, np.array(start.stars, dtype=int)))
            rank = sum(key not in names for key in design.names)
            return replace(finding, least=rank, most=rank, moved=frozenset(moved), unique=False)
    return find(design.varied(settled=tuple(states.tolist())), rng, with_generic=False)[0]
