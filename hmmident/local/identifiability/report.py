"""The report of ``identifiability`` in plain words: the verdict, what to do about it, and how sure it is."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from hmmident.algebra.chains import is_irreducible
from hmmident.errors import ModelError
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.methods import find
from hmmident.local.identifiability.theory import REGULAR, only_chain
from hmmident.results import Block, Formula, count, listing

if TYPE_CHECKING:
    from hmmident.local.identifiability.result import Identifiability, LongRun

_SMALL = 300
"""Parameters up to which the report works out what takes further ranks."""

_MOST_COMBINED = 60
_SECONDS_FOR_COMBINATIONS = 2.0
_LINE = 100


def report(result: "Identifiability", design: Design) -> Iterator[Block]:
    yield _verdict(result)
    for section in (_faults, _singularity, _uniqueness, _length, _one_sequence, _zeros, _rounding):
        try:
            yield from section(result, design)
        except ModelError as error:
            yield f"Left out of this report: {error}"
    yield _certainty(result, design)
    yield from result.notes


def is_small(result: "Identifiability", design: Design) -> bool:
    return len(result.parameters) <= _SMALL and sum(chain.size for chain in design.source.cohorts) <= 40


def _verdict(result: "Identifiability") -> str:
    size, (least, most) = len(result.parameters), result.rank_bounds
    where = " for almost all values" if result.arithmetic == "generic" else ""
    if not size:
        return "Identifiable: the model has no unknown parameters."
    if result.identifiable:
        return (
            f"Identifiable{where}: the data determine {'its 1 parameter' if size == 1 else f'all {size:,} parameters'}."
        )
    if result.identifiable is None:
        return (
            f"Undecided: the rank is between {least:,} and {most:,}, for {count(size, 'parameter')}. "
            "The model is too close to a redundant one for its digits to tell."
        )
    if result.rank is None:
        between = f"between {least:,} and {most:,}" if least else f"at most {most:,}"
        return f"Not identifiable: {count(size, 'parameter')}, but the rank is {between}."
    return (
        f"Not identifiable: {count(size, 'parameter')}, but the data determine only {count(most, 'combination')} "
        f"of them (rank {most:,}, deficiency {size - most:,})."
    )


def _faults(result: "Identifiability", design: Design) -> Iterator[Block]:
    if result.identifiable is not False:
        return
    if not design.source.parameters:
        entries = "entries" if design.zeros == "estimated" else "non-zero entries"
        yield f"The parameters are the model's {entries}, less one for each row's sum: {listing(result.parameters, 4)}."
    if not result.unidentifiable:
        return
    moved = set(result.unidentifiable)
    others = [key for key in design.unknowns if key not in moved]
    yield f"Cannot be learnt: {listing(result.unidentifiable)}." if others else "No parameter can be learnt on its own."
    if others:
        yield f"Can be learnt: {listing(others)}."
    if result.singular is False and result.rank and len(moved) <= _MOST_COMBINED and len(result.parameters) <= _SMALL:
        yield from _combinations(result)
    if result.singular is False and len(result.parameters) <= 4 * _SMALL and (fixed := result.parameters_to_fix):
        yield f"Fixing {listing(fixed)} makes the rest identifiable."


def _combinations(result: "Identifiability") -> Iterator[Block]:
    """The estimable combinations that fit on a line."""
    known = result.__dict__.get("combinations")
    found = result.find_combinations(_SECONDS_FOR_COMBINATIONS) if known is None else known
    readable = (item for item in found.combined if item.count_ops() < _LINE and len(str(item)) < _LINE)
    shown = list(islice(readable, 8))
    if shown:
        yield "These combinations can be learnt:"
        yield from map(Formula, shown)
    if len(shown) < len(found.combined) or not found.complete:
        yield f"For {'the other' if shown else 'the'} combinations that can be learnt, see .combinations."


def _singularity(result: "Identifiability", design: Design) -> Iterator[Block]:
    if result.singular:
        yield (
            f"These values are a singular point: nearby models of the same structure have rank {result.generic_rank:,},"
            " which is the count for AIC and BIC. Here some changes of the parameters move no probability to first "
            "order; they may or may not lead on to equivalent models."
        )
    elif not result.identifiable and result.generic_rank is not None:
        yield f"Count {count(result.generic_rank, 'parameter')} for AIC and BIC: the generic rank of this structure."


def _uniqueness(result: "Identifiability", design: Design) -> Iterator[Block]:
    if result.unique:
        yield "The model is unique up to relabelling: no other HMM with as many states gives the same process."
    elif result.identifiable and result.parameters:
        yield "This is local: distant values, such as those with the states relabelled, may give the same process."


def _length(result: "Identifiability", design: Design) -> Iterator[Block]:
    if not result.rank or not is_small(result, design) or any(c.time_varying for c in design.source.cohorts):
        return
    chain = only_chain(design)
    if not result.identifiable and chain and chain.length:
        unlimited = find(
            Design(chain.map_blocks(lambda block: block, length=None), design.known_initial, design.zeros),
            np.random.default_rng(0),
            with_generic=False,
        )[0]
        if unlimited.least > result.rank:
            yield f"Sequences longer than {chain.length:,} would raise the rank to {unlimited.least:,}."
            return
    costly = result.arithmetic == "floating" and result.singular and len(result.parameters) > _MOST_COMBINED
    if not costly and (length := result.shortest_length):
        shorter = "; shorter ones are not" * (length > 1)
        yield f"Sequences of {count(length, 'observation')} are long enough for rank {result.rank:,}{shorter}."


def _one_sequence(result: "Identifiability", design: Design) -> Iterator[Block]:
    chain = only_chain(design)
    if not chain or chain.stationary or chain.length or not result.rank:
        return
    if not is_small(result, design) and not (result.unique and is_irreducible(chain.at().pattern)):
        yield "The start, and any transient states, can be learnt only from many sequences: see .one_sequence."
        return
    runs = result.one_sequence or ()
    if len(runs) == 1 and runs[0].rank == result.rank:
        yield "One long sequence determines as much as many short ones."
        return
    many = f"Rank {result.rank:,} needs many independent sequences. A single long one"
    ends = f"{many} ends in one of {len(runs):,} closed classes (sets of states that it never leaves)"
    if len(runs) == 1:
        yield f"{many} gives {_share(runs[0], result)}."
    elif all(run.rank == 0 for run in runs):
        yield f"{ends}, and determines nothing."
    else:
        yield f"{ends}:"
        for run in runs[:4]:
            yield f"  in {{{listing(run.states, 6)}}} it gives {_share(run, result)}."
        yield from ["  The others are in .one_sequence."] * (len(runs) > 4)


def _share(run: "LongRun", result: "Identifiability") -> str:
    if run.rank is None:
        return "an undecided rank"
    before = set(result.unidentifiable or ())
    lost = [key for key in run.unidentifiable or () if key not in before]
    return f"rank {run.rank:,}" + (f", and does not determine {listing(lost, 6)}" if lost and run.rank else "")


def can_count_both_ways(result: "Identifiability", design: Design) -> bool:
    """Whether the rank with zeros counted the other way comes cheaply."""
    other = design.with_other_zeros
    return other is not None and (result.unique or len(other.names) <= 2 * _SMALL)


def _zeros(result: "Identifiability", design: Design) -> Iterator[Block]:
    if design.with_other_zeros is None:
        return
    size = count(len(design.with_other_zeros.names), "parameter")
    if design.zeros == "structural":
        otherwise = f"Zeros are taken as structural: fixed in advance. Had they been estimated, there would be {size}"
    else:
        otherwise = f"Zeros are taken as estimated. Were they structural, fixed in advance, there would be {size}"
    if not can_count_both_ways(result, design) or (other := result.other_zeros) is None:
        yield f"{otherwise}: see .other_zeros."
        return
    counted = "" if other.generic_rank is None else f" and a count of {other.generic_rank:,} for AIC"
    yield f"{otherwise}, with {'an undecided rank' if other.rank is None else f'rank {other.rank:,}'} here{counted}."


def _rounding(result: "Identifiability", design: Design) -> Iterator[Block]:
    if (nearest := result._finding.nearest) is not None:
        yield f"A model of rank {nearest:,} lies within the rounding, but that may be chance. More digits would tell."
    elif result.nearly_redundant:
        yield (
            "If these decimals were rounded, beware: a model of lower rank lies within their rounding. "
            "The verdict holds for the numbers exactly as written."
        )


def _certainty(result: "Identifiability", design: Design) -> str:
    method = f"Reason: {REGULAR}." if result.method == REGULAR else f"Method: {result.method}."
    if result.arithmetic == "floating":
        clear = result.gap is not None and result.rank is not None and math.isfinite(result.gap)
        gap = f"; the gap behind the rank is a factor of {result.gap:.2g}" if clear else ""
        return f"{method} Arithmetic: floating point, with entries good to {max(design.source.precision):.1g}{gap}."
    if result.failure_probability == 0:
        return f"{method} Arithmetic: exact; the rank is proved."
    if result.failure_probability is None:
        return method
    exponent = math.ceil(math.log10(max(result.failure_probability, 1e-30)))
    return f"{method} Arithmetic: exact; the chance of a wrong rank is at most 1e{exponent}."
