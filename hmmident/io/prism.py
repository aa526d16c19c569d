"""The explicit models that PRISM exports: transitions in a ``.tra`` file, and labels in a ``.lab`` file."""

import os
import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from hmmident.algebra.expressions import Expression, total
from hmmident.algebra.parser import parse
from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError, quoted
from hmmident.files import PathLike, read_text
from hmmident.io.tables import index, number, split, whole, with_point
from hmmident.models import HMM
from hmmident.models.chain import MAX_STATES
from hmmident.results import count

NO_LABEL = "{}"

_DECLARED = re.compile(r'(?<![0-9])([0-9]{1,9}) ?= ?["\u201c]*([^\s",;\u201d]+)')


def read_prism(transitions: PathLike, labels: PathLike | None = None) -> HMM:
    """A DTMC or CTMC of PRISM. Given one of the two files, the other is the one beside it with the same name.

    The start is the state labelled ``init``. A state's symbol is its other labels, as in ``end&six``, or ``{}``.
    """
    if labels is None:
        transitions, labels = _beside(transitions, ".tra"), _beside(transitions, ".lab")
    text = read_text(transitions)
    size, entries = _transitions(transitions, text)
    carried = _labels(labels, size)
    starts = [int("init" in names) for names in carried]
    if sum(starts) != 1:
        raise ModelError(f"{labels} gives the label init to {count(sum(starts), 'state')}; there must be exactly one.")
    shown = ["&".join(sorted(names - {"init"})) or NO_LABEL for names in carried]
    options = {"symbols": sorted(set(shown), key=lambda symbol: (symbol != NO_LABEL, symbol))}
    if not re.search(r"#[^\n#]{0,80}\bCTMC\b", text, re.IGNORECASE):
        return HMM.from_function(_matrix(size, entries), shown, starts, **options)
    return HMM.from_function(None, shown, starts, rates=_matrix(size, entries | _diagonal(entries)), **options)


def _diagonal(rates: dict[tuple[int, int], str]) -> dict[tuple[int, int], str]:
    """Minus the rate of leaving each state, written as the other rates are."""
    leaving: dict[int, list[Expression]] = {source: [] for source, _ in rates}
    for (source, target), rate in rates.items():
        leaving[source] += [-parse(rate)] * (source != target)
    decimals = all(abs(number(rate)) < 1e290 for rate in rates.values())
    sums = {state: total(terms) for state, terms in leaving.items()}
    return {(state, state): str(float(x.constant or 0) if decimals else x) for state, x in sums.items()}


def _beside(path: PathLike, suffix: str) -> Path:
    if not os.path.isfile(path):
        raise ModelError(f"Cannot read {path}: there is no such file.")
    path = Path(path)
    if path.suffix.lower() == suffix:
        return path
    for other in (path.with_suffix(suffix), path.with_suffix(suffix.upper())):
        if os.path.exists(other):
            return other
    raise ModelError(f"{path} needs {path.with_suffix(suffix).name} beside it: use -exporttrans and -exportlabels.")


def _transitions(path: PathLike, text: str) -> tuple[int, dict[tuple[int, int], str]]:
    grid = split(path, text)
    rows = [(f"{path}, line {line}", list(filter(None, row))) for line, row in zip(grid.lines, grid.rows, strict=True)]
    start = next((k for k, (_, row) in enumerate(rows) if whole(row[0]) is not None), 0)
    (place, head), *body = rows[start:]
    if len(head) != 2:
        hint = " A model with choices, such as an MDP, is no Markov chain." if len(head) > 2 else ""
        raise ModelError(f"{place} must give the numbers of states and transitions.{hint}")
    size = 1 + index(place, "the number of states", head[0], 1, MAX_STATES)
    if whole(head[1]) != len(body):
        raise ModelError(f"{place} announces {quoted(head[1])} transitions, but {len(body):,} lines follow.")
    entries: dict[tuple[int, int], str] = {}
    for place, row in body:
        if len(row) < 3 or len(row) > 4 or not all(action[0].isalpha() or action[0] in "_[" for action in row[3:]):
            raise ModelError(f"{place} must be two states and a probability, perhaps followed by an action's name.")
        source, target = (index(place, "a state", cell, 0, size - 1) for cell in row[:2])
        # Two actions may lead the same way.
        earlier = entries.get((source, target))
        entries[source, target] = with_point(row[2]) if earlier is None else f"{earlier}+{with_point(row[2])}"
    return size, entries


def _matrix(size: int, entries: dict[tuple[int, int], str]) -> Any:
    """A dense matrix, of floats or fractions where possible: text is read one entry at a time, zeros too."""
    places = tuple(np.array(list(entries), dtype=int).reshape(-1, 2).T)
    texts = list(entries.values())
    values: Any
    try:
        matrix, values = np.zeros((size, size)), np.array(texts, dtype=float)
    except ValueError:
        if all(re.fullmatch(r"-?[0-9]+(?:/[0-9]+)?", text) for text in texts):
            matrix, values = QQ.zeros((size, size)), QQ.array([parse(text).constant or Fraction(0) for text in texts])
        else:
            matrix, values = np.zeros((size, size), dtype=object), texts
    matrix[places] = values
    return matrix


def _labels(path: PathLike, size: int) -> list[set[str]]:
    """The labels of each state."""
    names: dict[str, str] = {}
    carried: list[set[str]] = [set() for _ in range(size)]
    for line, text in enumerate(read_text(path).rstrip("\x1a").splitlines(), 1):
        place, text = f"{path}, line {line}", text.strip()
        if text.startswith("#") or not text:
            continue
        if not names:
            names = {key: "init" if name.lower() == "init" else name for key, name in _DECLARED.findall(text)}
            continue
        state, colon, keys = text.partition(":")
        if not colon:
            raise ModelError(f"{place} must be a state, a colon and numbers of labels, not {quoted(text)}.")
        for key in re.findall(r"[^\s,;]+", keys):
            if key not in names:
                raise ModelError(f"{place}: no label has the number {quoted(key)}.")
            carried[index(place, "a state", state.strip(), 0, size - 1)].add(names[key])
    if not names:
        raise ModelError(f'{path} must begin with the names of the labels, such as 0="init" 1="deadlock".')
    return carried
