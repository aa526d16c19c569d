"""Generators by formula: Examples 1 and 2, section 5 with its conditions E1-E3, and a closed form."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import permutations
from typing import Any

import numpy as np

from hmmident.algebra.floating import CLEAR_GAP, EPSILON
from hmmident.errors import ModelError, UndecidedError
from hmmident.local.subspaces import equations
from hmmident.local.subspaces.analysis import invisible_space, trivial_space
from hmmident.local.subspaces.certificates import representative
from hmmident.local.subspaces.functions import Functions
from hmmident.local.subspaces.layout import Layout
from hmmident.local.subspaces.rows import Rows, pivots, rank, require_room
from hmmident.local.subspaces.tangent import Point, Tangent, tangent_space
from hmmident.models.entries import is_listed
from hmmident.models.system import System
from hmmident.results import Block, Result, Table, listing, result


def example(layout: Layout) -> Functions:
    """Example 1, or for an HMM Example 2, in the paper's order."""
    if not layout.independent:
        order = layout.coordinates["joint"].transpose(1, 2, 0).reshape(layout.states, -1)
        return Functions.indicators(layout, [], order[:, :-1].ravel())
    emissions, transitions = layout.coordinates["emission"][:-1, :-1], layout.coordinates["transition"][:, :-1]
    return Functions.indicators(layout, range(layout.letters - 1), np.append(emissions, transitions))


def example_generators(model: Any) -> Functions:
    """The generators of the full model: Example 1 for an ``IndexedHMM`` and Example 2 for an ``HMM``.

    They are independent modulo N. Those of Example 1 are redundant, and so are those of Example 2 at a singular point.

    >>> import hmmident as hi
    >>> example_generators(hi.HMM([[0.5, 0.5]] * 2, [[0.5, 0.5]] * 2))
    <4 functions: '[symbol 0]', '[0 emits 0]', '[0 -> 0]', '[1 -> 0]'>
    """
    layout = tangent_space(model).layout
    if not layout.full:
        raise ModelError("Examples 1 and 2 are for models without zeros. exponential_family keeps zeros.")
    return example(layout)


def _is_cyclic(point: Point, letter: int) -> bool | None:
    """E3 (1): only A = 0 commutes with the letter's matrix and has ``A 1 = 0``: its powers of 1 span the space."""
    system = point.system
    if point.field.exact:
        alone = System(point.field, system.final, system.joint[[letter]], None, system.final)
        return len(alone.observable().complete().echelon) == system.size
    # Hautus's test: no left eigenvector is orthogonal to 1.
    matrix, ones = system.joint[letter], system.final[:, None] / np.sqrt(system.size)
    values, vectors = np.linalg.eig(matrix)
    errors = np.linalg.norm(np.linalg.pinv(vectors, rcond=0), axis=1) * point.rounding
    pencils = (np.hstack([matrix - value * np.eye(system.size), ones]) for value in values)
    distances = np.array([np.linalg.svd(pencil, compute_uv=False)[-1] for pencil in pencils])
    return False if distances.min() <= point.rounding else bool((distances > CLEAR_GAP * errors).all()) or None


def _only_scalars_commute(point: Point, first: int, second: int) -> bool:
    """E3 (2), given (1): what commutes with the first matrix is a polynomial in it."""
    field, size, (one, other) = point.field, point.layout.states, point.system.joint[[first, second]]
    if field.exact:
        basis = [field.eye(size)]
        for _ in range(size - 1):
            basis.append(basis[-1] @ one)
        rows = np.stack([(power @ other - other @ power).ravel() for power in basis])
        return rank(field, Rows(rows)) == size - 1
    require_room(size**2, 2 * size**2)
    rows = np.hstack([np.kron(np.eye(size), matrix) - np.kron(matrix.T, np.eye(size)) for matrix in (one, other)])
    return rank(field, Rows(rows, point.rounding)) == size**2 - 1


def _cyclic_letters(tangent: Tangent) -> Iterator[int]:
    return (y for y in range(tangent.layout.letters) if tangent.measure(partial(_is_cyclic, letter=y)))


@result
class Regularity(Result):
    """Conditions E1-E3 of section 5. ``None`` is undecided."""

    E1: bool | None
    """Every direction of the state space is reachable and observable."""
    E2: bool
    """No entry of ``joint`` is zero."""
    E3: bool | None
    symbols: tuple[Any, Any] | None
    """A pair (y0, y1) for which E3 holds."""

    def report(self) -> Iterable[Block]:
        words = {True: "holds", False: "fails", None: "undecided"}
        third = words[self.E3] + (f" with (y0, y1) = {self.symbols}" if self.symbols else "")
        yield Table((), [("E1", words[self.E1]), ("E2", words[self.E2]), ("E3", third)])


def _third_condition(tangent: Tangent, symbols: Any = None) -> tuple[bool | None, tuple[int, int] | None]:
    labels = tangent.layout.symbol_labels
    pairs: Iterable[Any] = permutations(range(len(labels)), 2)
    if symbols is not None:
        if not is_listed(symbols) or len(symbols) != 2 or not all(symbol in labels for symbol in symbols):
            raise ModelError(f"symbols must be two of the model's symbols, {listing(labels)}.")
        pairs = [tuple(map(labels.index, symbols))]
    is_cyclic = cache(lambda letter: tangent.measure(partial(_is_cyclic, letter=letter)))
    verdict: bool | None = False
    for first, second in pairs:
        try:
            holds = is_cyclic(first) and tangent.measure(partial(_only_scalars_commute, first=first, second=second))
        except UndecidedError:
            holds = None
        if holds:
            return True, (first, second)
        verdict = None if holds is None else verdict
    return verdict, None


def regularity(model: Any, symbols: Any = None, *, rng: Any = None) -> Regularity:
    """Evaluate E1-E3; E3 for the pair ``symbols``, or for any pair.

    E3 is tested directly, since the second part of Lemma 10 is false from four states on.

    >>> import hmmident as hi
    >>> regularity(hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[0.8, 0.2], [0.1, 0.9]])).E3
    True
    """
    tangent = tangent_space(model, rng)
    try:
        minimal = tangent.measure(lambda point: point.minimal)
    except UndecidedError:
        minimal = None
    third, pair = _third_condition(tangent, symbols)
    labels = tangent.layout.symbol_labels
    return Regularity(minimal, tangent.layout.full, third, pair and (labels[pair[0]], labels[pair[1]]))


def _regular(model: Any, rng: Any, job: str) -> Tangent:
    tangent = tangent_space(model, rng)
    if tangent.layout.independent:
        raise ModelError(f"{job} leaves the HMMs, so it needs Y-indexed matrices: pass model.indexed().")
    if not (tangent.layout.full and tangent.measure(lambda point: point.minimal)):
        raise ModelError(f"{job} needs conditions E1 and E2, and one fails. exponential_family works at any point.")
    return tangent


def section5_generators(model: Any, *, rng: Any = None) -> Functions:
    """Section 5's generators, each on one symbol: d on y0, d^2 - d on y1 and d^2 on each other symbol.

    The first is the constant on y0, without which Lemma 11 can fail. From a fixed start there are d - 1 more on y0.

    >>> import hmmident as hi
    >>> len(section5_generators(hi.IndexedHMM([[[0.1, 0.2], [0.3, 0.4]], [[0.4, 0.3], [0.2, 0.1]]])))
    4
    """
    tangent = _regular(model, rng, "Section 5's construction")
    if (pair := _third_condition(tangent)[1]) is None:
        raise ModelError("Section 5's construction needs condition E3. exponential_family works at any point.")
    layout = tangent.layout
    first, second = (np.flatnonzero(layout.symbol == letter) for letter in pair)
    others = np.flatnonzero(~np.isin(layout.symbol, pair))
    candidates = Functions.indicators(layout, pair[:1], np.concatenate([others, second, first]))
    kept = candidates.select((trivial_space(tangent) + invisible_space(tangent)).independent(candidates))
    letters = layout.symbol[kept.coordinates[kept.starts[:-1]]]
    return kept.select(
        np.argsort(np.select([letters == pair[0], letters == pair[1]], [-2, -1], letters), kind="stable")
    )


def _closed_form(point: Point, first: int) -> Functions:
    """In the m-representation, the letter ``first`` moves by ``1 v`` and the others freely, with rows kept at 1."""
    layout, field = point.layout, point.field
    places, size = layout.coordinates["joint"], layout.states
    balance = places[int(first == 0), :, 0]
    free = np.setdiff1d(np.flatnonzero(layout.symbol != first), balance)
    columns = np.concatenate([places[first].T, np.tile(balance, (size, 1))], axis=1)
    pairs = np.stack([free, balance[layout.source[free]]], axis=1)
    signs = np.concatenate([np.tile(np.repeat([1, -1], size), size), np.tile([1, -1], len(free))])
    terms, starts = np.append(columns, pairs), np.cumsum([0] + [2 * size] * size + [2] * len(free))
    generators = Functions(layout, field, starts, terms, field.array(signs) / point.entries[terms])
    return generators + _start_generators(point) if point.fixed and size > 1 else generators


def _start_generators(point: Point) -> Functions:
    """The changes of basis that a fixed start makes visible: ``A = e_i (e_j - e_0)`` for a state i of the start."""
    layout, field, joint = point.layout, point.field, point.system.joint
    start = point.system.start
    state = int((field.nonzero(start) if field.exact else start).argmax())
    parts = []
    for target in range(1, layout.states):
        columns, sources = layout.coordinates["joint"][:, :, [0, target]], layout.coordinates["joint"][:, state]
        terms = np.union1d(columns, sources)
        change = field.zeros(len(terms))
        change[np.searchsorted(terms, sources)] = joint[:, target] - joint[:, 0]
        spots = np.searchsorted(terms, columns)
        change[spots] = change[spots] + joint[:, :, [state]] * field.array(np.array([1, -1]))
        parts.append((terms, change / point.entries[terms]))
    terms, weights = zip(*parts, strict=True)
    return Functions(layout, field, np.cumsum([0, *map(len, terms)]), np.concatenate(terms), np.concatenate(weights))


def closed_form_generators(model: Any, *, rng: Any = None) -> Functions:
    """Generators that need no elimination, at a point with E1, E2 and the first part of E3; symbolic ones too.

    For each j: +1 on ``joint[y0][:, j]`` and -1 on ``joint[y1][:, 0]``. For each other entry off y0: +1 on it and -1
    on ``joint[y1][i][0]`` in its row. Each is then divided entrywise by ``joint``.

    >>> import hmmident as hi
    >>> closed_form_generators(hi.IndexedHMM([[[0.1, 0.2], [0.3, 0.4]], [[0.4, 0.3], [0.2, 0.1]]])).describe(2)
    '10/3 [0 -> 1 emits 1] - 5/2 [0 -> 0 emits 1]'
    """
    tangent = _regular(model, rng, "The closed form")
    first = next(_cyclic_letters(tangent), None)
    if first is None or tangent.layout.letters == 1:
        raise ModelError("The closed form needs the first part of E3. exponential_family works at any point.")
    return _closed_form(tangent.own, first)


def _coefficients(joint: np.ndarray, first: int, changes: np.ndarray) -> tuple[np.ndarray, float]:
    """Stochastic ``changes`` in terms of the closed form, modulo N2, and the error that rounding leaves in them."""
    values, right = np.linalg.eig(joint[first])
    left, size = np.linalg.inv(right), len(values)
    ones, rotated = left.sum(axis=1), left @ changes[:, first] @ right
    row = np.diagonal(rotated, axis1=1, axis2=2) / ones
    similarity = (rotated - ones[:, None] * row[:, None, :]) / (values - values[:, None] + np.eye(size))
    similarity -= (similarity @ ones / ones)[:, :, None] * np.eye(size)
    similarity = (right @ similarity @ left).real[:, None]
    rest = changes - (similarity @ joint - joint @ similarity)
    error = np.abs(rest[:, first] - rest[:, first, :1]).max() + np.abs(rest.sum(axis=(1, 3))).max()
    free = np.ones(joint.shape, dtype=bool)
    free[first], free[int(first == 0), :, 0] = False, False
    return np.concatenate([rest[:, first, 0], rest[:, free]], axis=1), error + EPSILON * np.abs(rest).max()


def with_symbols_first(tangent: Tangent) -> Functions | None:
    """The closed form with m - 1 generators exchanged for indicators of symbols, where that is clearly sound."""
    layout = tangent.layout
    if layout.independent or not layout.full or layout.letters == 1 or not tangent.measure(lambda point: point.minimal):
        return None
    floats, symbols = tangent.floating.own, np.arange(layout.letters - 1)
    require_room(len(symbols), layout.size)
    changes = [representative(floats, row) for row in equations.directions(floats, layout.symbol_indicators[symbols])]
    for first in _cyclic_letters(tangent):
        with np.errstate(all="ignore"):
            try:
                table, error = _coefficients(
                    floats.system.joint, first, np.reshape(changes, (-1, *layout.shapes["joint"]))
                )
            except np.linalg.LinAlgError:
                continue
        if not error < 1e-8:
            continue
        replaced = pivots(floats.field, table, len(symbols), np.ones(table.shape[1]))
        if np.linalg.svd(table[:, replaced], compute_uv=False)[-1] > 1e4 * error + CLEAR_GAP * floats.rounding:
            closed = _closed_form(tangent.own, first)
            return Functions.indicators(layout, symbols, []) + closed.select(
                np.delete(np.arange(len(closed)), replaced)
            )
    return None
