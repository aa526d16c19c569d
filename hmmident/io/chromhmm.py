"""The model files that ChromHMM's ``LearnModel`` writes."""

import math
from collections.abc import Iterable
from itertools import product

import numpy as np

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.files import PathLike, read_text
from hmmident.io.foreign import each_channel
from hmmident.io.tables import index, number, split, whole
from hmmident.models import HMM
from hmmident.models.chain import MAX_STATES
from hmmident.results import listing

MAX_MARKS = 10_000

_FIELDS = {
    "probinit": ("state",),
    "transitionprobs": ("state", "state"),
    "emissionprobs": ("state", "mark", "name", "value"),
}
"""What stands between each keyword and its probability."""

Entries = dict[tuple[int, ...], float]


def read_chromhmm(path: PathLike) -> HMM:
    """A ChromHMM model. States are labelled from 1, and each mark is an independent Bernoulli channel."""
    return parse_chromhmm(path, read_text(path))


def parse_chromhmm(path: PathLike, text: str) -> HMM:
    grid = split(path, text)
    rows = [(f"{path}, line {line}", list(filter(None, row))) for line, row in zip(grid.lines, grid.rows, strict=True)]
    start = next((k for k, (_, row) in enumerate(rows) if row[0].lower() in _FIELDS), 0)
    heads = [(place, row) for place, row in rows[:start] if whole(row[0]) is not None]
    if not heads or len(heads[-1][1]) < 2:
        raise ModelError(f"{path} must begin with the numbers of states and marks, as ChromHMM writes it.")
    place, head = heads[-1]
    size = 1 + index(place, "the number of states", head[0], 1, MAX_STATES)
    marks = 1 + index(place, "the number of marks", head[1], 1, MAX_MARKS)
    entries, names = _entries(rows[start:], {"state": (1, size), "mark": (0, marks - 1), "value": (0, 1)})
    shapes = {"probinit": (size,), "transitionprobs": (size, size), "emissionprobs": (size, marks, 2)}
    initial, transition, shown = (_complete(path, key, entries[key], shape) for key, shape in shapes.items())
    if (misses := np.abs(shown.sum(axis=2) - 1)).max() > 0.02:
        state, mark = divmod(int(misses.argmax()), marks)
        raise ModelError(
            f"{path}: the two probabilities of {quoted(names[mark])} in state {state + 1} do not sum to 1."
        )
    laws = [each_channel("bernoulli", "p", row) for row in shown[:, :, 1]]
    note = f"The channels are the marks {listing((names[mark] for mark in range(marks)), 50)}, in that order."
    return HMM(transition, laws, initial, states=range(1, size + 1)).noted(note)


def _entries(
    rows: Iterable[tuple[str, list[str]]], ranges: dict[str, tuple[int, int]]
) -> tuple[dict[str, Entries], dict[int, str]]:
    """Each keyword's probabilities by index, and the name of each mark."""
    entries: dict[str, Entries] = {keyword: {} for keyword in _FIELDS}
    names: dict[int, str] = {}
    for place, (word, *cells) in rows:
        if (keyword := word.lower()) not in _FIELDS:
            raise ModelError(f"{place}: {quoted(word)} is not a keyword of ChromHMM.{suggestion(keyword, _FIELDS)}")
        fields = _FIELDS[keyword]
        if len(cells) != len(fields) + 1:
            raise ModelError(f"{place}: {keyword} must be followed by {listing([*fields, 'probability'])}.")
        key = tuple(index(place, f"the {f}", x, *ranges[f]) for f, x in zip(fields, cells, strict=False) if f in ranges)
        if key in entries[keyword]:
            raise ModelError(f"{place} repeats an earlier {keyword} line.")
        entries[keyword][key] = _probability(place, cells[-1])
        if "name" in fields:
            names.setdefault(key[1], cells[2])
    return entries, names


def _probability(place: str, cell: str) -> float:
    if not 0 <= (value := number(cell)) <= 1 + 1e-12:
        raise ModelError(f"{place}: {quoted(cell)} is not a probability.")
    return min(value, 1.0)


def _complete(path: PathLike, keyword: str, entries: Entries, shape: tuple[int, ...]) -> np.ndarray:
    if len(entries) < math.prod(shape):
        state = next(key for key in product(*map(range, shape)) if key not in entries)[0]
        raise ModelError(f"{path} lacks a {keyword} line for state {state + 1}. Was the file cut short?")
    return np.array([entries[key] for key in sorted(entries)]).reshape(shape)
