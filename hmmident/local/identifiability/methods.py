"""Chooses, for a design, the cheapest method that decides its rank."""

from dataclasses import replace

import numpy as np

from hmmident.algebra.floating import RR
from hmmident.equivalence.partitions import lumping
from hmmident.errors import ModelError
from hmmident.local.identifiability import theory
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.exact import FAILURE_PROBABILITY, by_words, has_residues
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.floating import by_singular_values
from hmmident.local.identifiability.points import Numbers
from hmmident.local.identifiability.rounding import Frames, Rounded
from hmmident.local.identifiability.visible import MAX_PARAMETERS
from hmmident.models.chain import Chain

_LARGE = 400
"""From this many unknowns, theory is tried on irregular models too."""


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
    if chain and design.is_free and size > _LARGE:
        if chain.steps[0].joint:
            finding = theory.exact_dimensions(design, chain, rng)
            if finding and (finding.moved is not None or (size > MAX_PARAMETERS and finding.most < size)):
                return finding
        elif narrow := _narrowed(design, chain, rng):
            finding = theory.widened(design, by_words(narrow, rng))
            return replace(finding, failure_probability=FAILURE_PROBABILITY)
    return by_words(design, rng)


def _narrowed(design: Design, chain: Chain, rng: np.random.Generator) -> Design | None:
    numbers, states = theory.numbers_of(design, rng, words=5), np.zeros(chain.size, dtype=bool)
    for _ in range(2):
        system = theory.modular_system(design, chain, rng, numbers)
        found = theory.entangled_states(system)
        if found is None or found.all() or not theory.is_long_enough(design, chain, system):
            return None
        states |= found
    narrow = theory.narrowed(design, chain, numbers, states)
    return narrow if narrow.source.parameters else None


def _floating(design: Design, rng: np.random.Generator) -> tuple[Finding, Finding | None]:
    chain, size, frames = theory.only_chain(design), len(design.names), None
    if not size:
        return (finding := exact_finding(design, rng)), finding
    if chain:
        direct = design.is_free and design.is_one_point
        frames = Frames(Numbers(design, RR, design.source.at()) if direct else Rounded(design, rng).point, chain, rng)
        if frames.regular_gap and theory.entries_decide(design, chain) and frames.is_long_enough:
            return (finding := _regular(design, gap=frames.regular_gap)), finding
    generic = _generic(design, rng)
    upper = generic.most if generic else size
    finding = _measured(design, upper, frames, rng)
    if finding.rank is None and finding.most == upper and design.has_values and size <= MAX_PARAMETERS:
        finding = _bounded_exactly(design, finding, rng)
    if not generic or finding.least < generic.most:
        return replace(finding, follows_generic=False), generic
    # Around a point of generic rank the invisible directions follow those of its neighbours.
    if finding.follows_generic or finding.moved is None or generic.moved is None:
        return replace(finding, moved=generic.moved, follows_generic=True), generic
    return replace(finding, moved=finding.moved & generic.moved), generic


def _measured(design: Design, upper: int, frames: Frames | None, rng: np.random.Generator) -> Finding:
    if frames and design.is_free and design.is_one_point and frames.bases and frames.is_long_enough:
        chain, (pasts, futures) = frames.chain, frames.bases
        if chain.steps[0].joint:
            finding = theory.by_dimensions(design, chain, frames.system, len(pasts), len(futures))
            if finding.moved is not None and len(design.names) > _LARGE:
                return replace(finding, gap=min(frames.spaces.gaps[key] for key in ("reachable", "observable")))
            upper = min(upper, finding.most)
        elif frames.entangled is not None and not frames.doubtful:
            narrow = theory.narrowed(design, chain, design.source.at(), frames.entangled)
            if narrow.source.parameters:
                upper -= len(design.names) - len(narrow.names)
                return theory.widened(design, by_singular_values(narrow, upper, rng, frames))
    return by_singular_values(design, upper, rng, frames)


def _bounded_exactly(design: Design, finding: Finding, rng: np.random.Generator) -> Finding:
    """What is invisible for the numbers exactly as stored is invisible within their rounding."""
    if not has_residues(design):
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
        blocks = (system.matrices, system.emission)
        free = (None if x is None else x + error(x) * ((x > 0) & (x < 1)) for x in blocks)
        upper = replace(system, **dict(zip(("matrices", "emission"), free, strict=True)))
        if rank == len(design.names) and lumping(system, upper).max() + 1 < chain.size and (system.matrices > 0).all():
            return True
    if len(design.names) > _LARGE:
        return False
    finding = find(Design(rounded, design.known_initial, design.zeros), rng)[0]
    return finding.rank is not None and finding.rank < rank
