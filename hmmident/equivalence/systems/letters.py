"""Emission laws as rows over a few letters, with the same linear relations as the laws themselves.

A law is a sum of terms, each a product over the coordinates of an observation. Distinct normal, exponential and
Poisson factors are linearly independent, so each distinct combination of them is a letter. Finite factors need not be
independent: for those, events on a few coordinates are chosen one coordinate at a time, never all 2^marks words.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.echelon import Echelon
from hmmident.algebra.fields import Array, Field
from hmmident.equivalence.systems.measured import COMPUTED
from hmmident.equivalence.systems.partitions import indicators, split
from hmmident.equivalence.systems.residues import residues_of
from hmmident.errors import ModelError
from hmmident.models.blocks import Block
from hmmident.models.densities import largest_count
from hmmident.models.laws import FINITE, Law
from hmmident.models.precision import Precision

MAX_TERMS = 5000
MAX_SUPPORT = 2000
"""The largest count of a finite law, unless all laws of its coordinate are binomial with the same n."""


class Term(NamedTuple):
    weights: tuple[tuple[Block, int], ...]
    factors: tuple[Law, ...]


def term_count(law: Law) -> int:
    counts = map(term_count, law.parts)
    return sum(counts) if law.family == "mixture" else math.prod(counts)


def terms_of(law: Law) -> Iterator[Term]:
    if law.family == "mixture":
        for k, part in enumerate(law.parts):
            yield from (Term(((law.parameters["weights"], k), *t.weights), t.factors) for t in terms_of(part))
    elif law.family == "independent":
        for parts in product(*(list(terms_of(part)) for part in law.parts)):
            yield Term(sum((part.weights for part in parts), ()), sum((part.factors for part in parts), ()))
    else:
        yield Term((), (law,))


class Reader:
    """Reads one model's blocks over a field: as they are, or with ``raised`` at the high end of their errors."""

    def __init__(self, field: Field, precision: Precision, raised: bool) -> None:
        self.field, self._precision, self._raised = field, precision.coarser(COMPUTED), raised

    def __call__(self, block: Block, complement: bool = False) -> Array:
        values = block.array(self.field).reshape(-1)
        shown = 1 - values if complement else values
        if not self._raised:
            return shown
        errors = self._precision.error(values)
        return shown + errors + (values * errors.sum() if block.kind == "probabilities" else 0)


def _spreads(entries: Array, is_sd: bool, field: Field) -> Array:
    """A covariance matrix, flat. In floats the diagonal holds standard deviations, whose squares may overflow."""
    if field.exact:
        return entries * entries if is_sd else entries
    diagonal = np.eye(math.isqrt(len(entries)), dtype=bool).ravel()
    return entries if is_sd else np.where(diagonal, np.sqrt(np.abs(entries)), entries)


def atom_of(term: Term, read: Reader) -> tuple[tuple[str, ...], Array]:
    """The families of a term's coordinates, and the parameters of the infinite ones; all normals as one."""
    field, families, numbers, normals = read.field, [], [read.field.zeros(1)], []
    for law in term.factors:
        is_normal = law.family.endswith("normal")
        families += ["finite" if law.family in FINITE else "normal" if is_normal else law.family] * len(law.coordinates)
        if is_normal:
            numbers.append(read(law.parameters["mean"]))
            spread = read(law.parameters.get("covariance") or law.parameters["sd"])
            normals.append(_spreads(spread, law.family == "normal", field))
        elif law.family not in FINITE:
            numbers.append(read(law.parameters["rate"]))
    size, first = families.count("normal"), 0
    covariance = field.zeros((size, size))
    for entries in normals:
        span = slice(first, first := first + math.isqrt(len(entries)))
        covariance[span, span] = entries.reshape(span.stop - span.start, -1)
    return tuple(families), np.concatenate([*numbers, covariance.ravel()])


def _atom_labels(atoms: list[tuple[tuple[str, ...], Array]], raised: list[Any], reduce: Any) -> np.ndarray:
    kinds = {families: k for k, families in enumerate(dict.fromkeys(families for families, _ in atoms))}
    width = max(len(numbers) for _, numbers in atoms)
    values = np.zeros((len(atoms), width), dtype=float if raised else np.int64)
    errors = np.zeros_like(values)
    for k, (_, numbers) in enumerate(atoms):
        values[k, : len(numbers)] = numbers if raised else reduce(numbers).residues
        errors[k, : len(numbers)] = raised[k][1] - numbers if raised else 0
    return split(np.array([kinds[families] for families, _ in atoms]), values, errors)


def _powers(base: Array, count: int, field: Field) -> Array:
    powers = [field.ones(1)]
    for _ in range(count):
        powers.append(powers[-1] * base)
    return np.concatenate(powers)


def events_of(laws: list[Law | None], readers: list[Reader]) -> Array:
    """For the finite laws of one coordinate, a row each: values in [0, 1] of linear functionals that, with the total
    mass, tell their combinations apart."""
    field, present = readers[0].field, [law for law in laws if law]
    sizes = [int(largest_count(law)) for law in present]
    one_binomial = len(set(sizes)) == 1 and all(law.family != "categorical" for law in present)
    width = min(sizes[0], len(laws)) if one_binomial else max(sizes) + 1
    if width > MAX_SUPPORT and not one_binomial:
        raise ModelError(f"Finite laws of different sizes can be compared for counts up to {MAX_SUPPORT:,}.")
    table = field.zeros((len(laws), width))
    for k, (law, read) in enumerate(zip(laws, readers, strict=True)):
        if law is None:
            continue
        if law.family == "categorical":
            row = read(law.parameters["probabilities"])
        elif one_binomial:
            row = _powers(read(law.parameters["p"]), width, field)[1:]  # scaled factorial moments
        elif field.exact:
            successes, failures = (_powers(read(law.parameters["p"], f), law.trials, field) for f in (False, True))
            row = field.array([math.comb(law.trials, k) for k in range(law.trials + 1)]) * successes * failures[::-1]
        else:
            row, (success, failure) = field.ones(1), (read(law.parameters["p"], flag) for flag in (False, True))
            for _ in range(law.trials):
                row = np.concatenate([row * failure, field.zeros(1)]) + np.concatenate([field.zeros(1), row * success])
        table[k, : len(row)] = row
    return table


def _binomial_letters(laws: list[Law | None], views: list[list[Reader]], reduce: Any) -> np.ndarray | None:
    """Indicator rows for the distinct binomial laws of one coordinate, if they are sure to be linearly independent.

    With one n, any n + 1 are. With several, k laws are if each has p > 0 and n >= k^2: their generating functions then
    have more zeros than their Wronskian allows. Moments would tell them apart too, but in floats only faintly.
    """
    places = [k for k, law in enumerate(laws) if law]
    present = [law for law in laws if law and law.family == "binomial"]
    if len(present) < len(places):
        return None
    chances = [
        np.concatenate([view[k](law.parameters["p"]) for k, law in zip(places, present, strict=True)]) for view in views
    ]
    values = chances[0] if len(views) > 1 else reduce(chances[0]).residues
    errors = chances[1] - values if len(views) > 1 else 0 * values
    sizes, kinds = np.unique([law.trials for law in present], return_inverse=True)
    labels = split(kinds, values[:, None], errors[:, None])
    distinct = labels.max() + 1
    if not (sizes[0] >= distinct - 1 if len(sizes) == 1 else sizes[0] >= distinct**2 and (values > errors).all()):
        return None
    rows = np.zeros((distinct, len(laws)), dtype=bool)
    rows[:, places] = indicators(labels)
    return rows


def finite_factors(term: Term) -> list[Law | None]:
    return [law if law.family in FINITE else None for law in term.factors for _ in law.coordinates]


def letter_table(
    laws: Sequence[Law], precisions: Sequence[Precision], field: Field, rng: np.random.Generator
) -> tuple[Array, np.ndarray | None]:
    """A stochastic row for each law and, in floating point, its errors. ``precisions`` has one entry for each law."""
    if len({law.coordinates for law in laws}) > 1:
        raise ModelError("The models emit different kinds of observation, so they cannot be the same process.")
    if sum(map(term_count, laws)) > MAX_TERMS:
        raise ModelError(f"The emission laws have more than {MAX_TERMS:,} mixture components in all.")
    owners, terms = zip(*((k, term) for k, law in enumerate(laws) for term in terms_of(law)), strict=True)
    views = [[Reader(field, precisions[k], raised) for k in owners] for raised in (False, True)[: 2 - field.exact]]
    reduce = residues_of(field, rng)
    atoms = [[atom_of(term, read) for term, read in zip(terms, view, strict=True)] for view in views]
    labels = _atom_labels(atoms[0], [] if field.exact else atoms[1], reduce)
    basis = [field.array(indicators(labels)) for _ in views]
    letters = [[rows] for rows in basis]
    echelon = Echelon(reduce(basis[0]).field, len(terms))
    echelon.extend(reduce(basis[0]))
    for finite in zip(*map(finite_factors, terms), strict=True):
        if any(finite):
            own = _binomial_letters(list(finite), views, reduce)
            events = [events_of(list(finite), view).T if own is None else field.array(own) for view in views]
            new = [(rows[:, None] * event).reshape(-1, len(terms)) for rows, event in zip(basis, events, strict=True)]
            chosen = echelon.extend(reduce(new[0]))
            basis = [np.concatenate([rows, more[chosen]]) for rows, more in zip(basis, new, strict=True)]
            # Rounding makes floats look independent, so there the events that were not chosen are kept as well.
            for kept, more in zip(letters, new, strict=True):
                kept.append(more[chosen] if field.exact else more)
    owned = field.array(indicators(np.array(owners)))
    tables = [
        (owned * weights_of(terms, view)) @ np.concatenate(kept).T / (2 * sum(map(len, kept)))
        for kept, view in zip(letters, views, strict=True)
    ]
    table = np.concatenate([tables[0], 1 - tables[0].sum(axis=1)[:, None]], axis=1)
    if field.exact:
        return table, None
    errors = tables[1] - tables[0]
    return table, np.column_stack([errors, errors.sum(axis=1)]) + COMPUTED.relative * table


def weights_of(terms: Sequence[Term], readers: list[Reader]) -> Array:
    one = readers[0].field.ones(1)
    products = (
        math.prod((read(block)[k : k + 1] for block, k in term.weights), start=one)
        for term, read in zip(terms, readers, strict=True)
    )
    return np.concatenate(list(products))
