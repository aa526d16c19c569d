"""The conditions of the equivalence theorem, one by one (Hayashi, Theorem 3.1 and Corollary 1)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hmmident.algebra.chains import is_irreducible
from hmmident.algebra.rational import QQ
from hmmident.equivalence.comparing.compare import compare
from hmmident.equivalence.minimizing.structure import structure
from hmmident.equivalence.spaces.exact import exact_frame
from hmmident.equivalence.systems.certificates import DirectSum
from hmmident.equivalence.systems.linearize import common_field, linearize
from hmmident.equivalence.systems.residues import span_of
from hmmident.errors import ModelError
from hmmident.io import convert
from hmmident.models.hmm import Homogeneous
from hmmident.models.system import System
from hmmident.results import Block, Result, Table, result

_STATIONARY_NAMES = {"D1": "A1", "D1'": "A1'", "D2": "A2", "D3": "A3", "D4": "A4"}


@result
class TheoremConditions(Result):
    """Each condition's truth by name, such as ``printed["A3"]``; ``None`` is undecided.

    The corrected conditions all agree with "A2", equivalence itself. "D1" to "D4" are there for two stationary starts.
    """

    printed: dict[str, bool | None]
    corrected: dict[str, bool | None]

    def report(self) -> Iterator[Block]:
        words = {True: "holds", False: "fails", None: "undecided"}
        rows = [(f"({name})", words[truth], words[self.corrected[name]]) for name, truth in self.printed.items()]
        yield Table(("condition", "as printed", "corrected"), rows)


def _all(*truths: bool | None) -> bool | None:
    return False if False in truths else None if None in truths else True


def _equal(first: int | None, second: int | None) -> bool | None:
    return None if None in (first, second) else first == second


def _minimal(system: System, rng: np.random.Generator) -> System:
    rows, columns = exact_frame(system, rng)
    return System(QQ, system.start @ columns, system.forward(rows) @ columns, None, rows @ system.final)


def _maps(models: list[Homogeneous], rng: np.random.Generator) -> tuple[bool, bool]:
    """Whether a map T as in (A1) exists, and whether it also preserves the all-ones vector.

    T is fixed by what it must do to the reachable rows, so it exists if those of both models together are its graph.
    """
    pair = DirectSum(*(_minimal(system, rng) for system in linearize(models).systems))
    graph = span_of(pair, "reachable").complete().echelon.rref()[0]
    exists = len(graph) == pair.first.size == pair.second.size
    return exists, exists and bool(np.all(np.equal(*map(np.asarray, pair.sides("reachable", graph)))))


def conditions(a: Any, b: Any, *, rng: Any = None) -> TheoremConditions:
    """Evaluate (A1) to (A4) as the paper prints them, and as corrected.

    The corrected (A1) asks T to preserve the all-ones vector; (A1)' and (A3) do not ask for equal kernel lengths.

    >>> import hmmident as hi
    >>> stay = [[[1, 0], [0, 0]], [[0, 0], [0, 1]]]
    >>> found = conditions(hi.IndexedHMM(stay, [0.9, 0.1]), hi.IndexedHMM(stay, [0.2, 0.8]))
    >>> found.printed["A1"], found.corrected["A1"], found.printed["A2"]
    (True, False, False)
    """
    models, rng = [convert(each).require_values("The theorem") for each in (a, b)], np.random.default_rng(rng)
    if not all(isinstance(model, Homogeneous) and not model.continuous_time for model in models):
        raise ModelError("The theorem is about homogeneous models in discrete time; use compare for others.")
    first, second = (structure(model, rng=rng) for model in models)
    kernel_lengths, lengths = ((getattr(first, k), getattr(second, k)) for k in ("kernel_length", "reachable_length"))

    def agree(length: int | None) -> bool | None:
        return compare(*(model._replaced(length=length) for model in models), rng=rng).equivalent

    equivalent, same_order = agree(None), _equal(first.order, second.order)
    words = None if None in kernel_lengths + lengths else agree(max(kernel_lengths) + max(lengths) + 1)
    if common_field(models) is QQ:
        linked, with_ones = _maps(models, rng)
        maps: tuple[bool | None, bool | None] = linked, with_ones
    else:
        # In floating point, the corrected map is the one that compare finds. Only a reducible chain can have another.
        recurrent = all(is_irreducible(model.pattern) for model in models)
        maps = (equivalent if equivalent or recurrent else _all(same_order, None)), equivalent
    same_kernel, same_length = _equal(*kernel_lengths), _equal(*lengths)
    corrected = {"A1": maps[1], "A1'": _all(maps[1], same_length, same_order), "A2": equivalent}
    corrected |= {"A3": _all(same_length, words), "A4": words}
    printed = corrected | {"A1": maps[0], "A1'": _all(maps[0], same_kernel, same_length, same_order)}
    printed["A3"] = _all(same_kernel, same_length, words)
    names = _STATIONARY_NAMES if all(model.stationary for model in models) else {}
    return TheoremConditions(*(own | {d: own[a] for d, a in names.items()} for own in (printed, corrected)))
