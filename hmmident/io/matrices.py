"""A model from one table for each of its matrices, lined up by their labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.files import PathLike, read_text
from hmmident.io.tables import REMARKS, counts_up, is_number, split, whole, with_point
from hmmident.models import HMM
from hmmident.models.chain import is_transposed
from hmmident.models.entries import check_size
from hmmident.results import count, listing

Rows = list[list[str]]
Labels = list[str] | None

_AUTOMATIC = re.compile(r"(?:V|X|Var|Column ?|\[,?)?([0-9]+)(?:,?\])?", re.IGNORECASE)


class _Matrix(NamedTuple):
    entries: Rows
    rows: Labels
    columns: Labels


def read_matrices(
    transition: PathLike, emission: PathLike, initial: PathLike | None = None, *, convention: str = "row"
) -> HMM:
    """The model in CSV, TSV or plain text files. ``initial`` may also be ``"stationary"``.

    A table may have a title, a header and row labels. Labels line up the states across the files, in the order of the
    rows of ``transition``; the header of ``emission`` names the symbols. Cells are entries, as in a model file.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (moves := pathlib.Path(folder, "moves.csv")).write_text(";dry;wet\\ndry;0,9;0,1\\nwet;0,5;0,5")
    ...     _ = (shown := pathlib.Path(folder, "shown.csv")).write_text(",sun,rain\\nwet,0,1\\ndry,1,0")
    ...     read_matrices(moves, shown).probability(["rain"])
    Fraction(1, 6)
    """
    flip = is_transposed(convention)
    moves = _matrix(transition, _cells(transition, flip), None, None)
    states = _first_named(moves.rows, moves.columns)
    size, known = len(moves.entries), states or moves.rows or moves.columns
    if len(moves.entries[0]) != size:
        raise ModelError(f"{transition} must be square, but is {size} by {len(moves.entries[0])}.")
    matrix = _entries(moves.entries)[_order(transition, moves.rows, known, size)]
    matrix = matrix[:, _order(transition, moves.columns, known, size)]
    shown = _matrix(emission, _cells(emission, flip), size, known)
    states = _first_named(states, shown.rows)
    known = states or known
    emitted = _entries(shown.entries)[_order(emission, shown.rows, known, size)]
    start: Any = initial
    if initial is not None and str(initial).strip().lower() != "stationary":
        cells, labels = _vector(initial, size)
        start = _entries([cells])[0, _order(initial, labels, known, size)]
    symbols = shown.columns if shown.columns and counts_up(shown.columns) else _first_named(shown.columns)
    return HMM(matrix, emitted, start, states=_typed(states), symbols=_typed(symbols))


def _cells(path: PathLike, flip: bool = False) -> Rows:
    """The table as rows of one length: its row labels first, without remarks and empty columns."""
    rows, lines = _rectangle(path)
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    for k, column in enumerate(columns):
        corner = k == 0 and not any(map(_is_fractional, rows[0]))
        if "" in column[corner:]:
            line = lines[column.index("", corner)]
            raise ModelError(f"{path}, line {line}: a cell is empty. Write 0 for zero, or * for an unknown.")
    worded = [k for k, column in enumerate(columns) if not is_number(column[-1])]
    if len(worded) == 1 and _is_prose(columns[worded[0]][1:]) and _is_header(rows[0]):
        columns.insert(0, columns.pop(worded[0]))
    return list(map(list, columns if flip else zip(*columns, strict=True)))


def _rectangle(path: PathLike) -> tuple[Rows, list[int]]:
    """The rows below the title, and their lines."""
    grid = split(path, read_text(path))
    check_size(str(path), len(grid.rows) * max(map(len, grid.rows)))
    filled = [sum(map(bool, row)) for row in grid.rows]
    tabular = (k for k, row in enumerate(grid.rows[:-1]) if not _is_title(row, filled[k], filled[-1]))
    start = next(tabular, len(filled) - 1)
    rows, lines = list(map(list, grid.rows[start:])), grid.lines[start:]
    last = len(rows[0]) - 1
    if last and rows[0][last].casefold() in REMARKS and _is_prose(cell for row in rows[1:] for cell in row[last:]):
        rows = [row[:last] for row in rows]
    width = len(rows[-1])
    # R's write.table leaves out the corner.
    if len(rows[0]) == width - 1 and (counts_up(rows[0]) or _is_header(rows[0])):
        rows[0] = ["", *rows[0]]
    for row, line in zip(rows, lines, strict=True):
        if len(row) != width:
            raise ModelError(
                f"{path}: line {line} has {count(len(row), 'cell')}, but line {lines[-1]} has {width}. The file must "
                "hold one table, with 0 written out and with decimal commas only beside another separator."
            )
    return rows, lines


def _is_prose(cells: Iterable[str]) -> bool:
    return not any(is_number(cell) or cell == "*" for cell in cells)


def _is_title(row: Sequence[str], filled: int, width: int) -> bool:
    first = next(filter(None, row))
    if is_number(first) or first == "*" or any(map(_is_fractional, row)):
        return False
    remarks = row[-1].casefold() in REMARKS
    return abs(filled - width) > 1 or (filled == 1 and bool(row[0]) and width > 1) or (filled > width and not remarks)


def _is_fractional(cell: str) -> bool:
    return is_number(cell) and whole(cell) is None


def _closes(cells: list[str]) -> bool:
    """Whether the cells are a row of probabilities. That tells names of parameters from labels."""
    try:
        HMM([[1]], _entries([cells]))
    except ModelError:
        return False
    return True


def _is_header(row: list[str]) -> bool:
    """Whether the row is labels, of which some beyond the first are words."""
    if all(map(is_number, row[1:] or row)) or any(map(_is_fractional, row)) or "*" in row:
        return False
    return not (_closes(row) or _closes(row[1:]))


def _matrix(path: PathLike, rows: Rows, size: int | None, states: Labels) -> _Matrix:
    """Tell the labels from the entries of a matrix with ``size`` rows, or of a square one."""
    top, side = rows[0], [row[0] for row in rows]
    if counts_up(top[1:]) and not is_number(top[0]) and size is None:
        headed = len(rows) == len(top)
    else:
        headed = len(rows) == (size or len(top)) + 1 and (counts_up(top) or counts_up(top[1:]))
    headed = len(rows) > 1 and (headed or not top[0] or _is_header(top))
    body, side = rows[headed:], side[headed:]
    named = not any(map(_is_fractional, side)) and "*" not in side and len(top) > 1
    if size is None:
        labelled = named and len(top) == len(body) + 1
    else:
        matched = states is not None and not any(map(is_number, side)) and _matching(side, states) is not None
        labelled = named and (matched or (len(set(side)) == len(side) and _has_extra_cell(body)))
    labelled = labelled or (not top[0] and len(top) > 1)
    if size not in (None, len(body)):
        hint = " Its columns match: transpose it." if len(top) - labelled == size else ""
        raise ModelError(f"{path} has {count(len(body), 'row')} for {count(size or 0, 'state')}.{hint}")
    entries = [row[labelled:] for row in body]
    return _Matrix(entries, side if labelled else None, top[labelled:] if headed else None)


def _has_extra_cell(body: Rows) -> bool:
    """Whether the first column is no part of the probabilities."""
    side = [row[0] for row in body]
    if all(map(is_number, side)) and not counts_up(side):
        return all(_closes(row[1:]) for row in body)
    return not all(map(_closes, body[-2:]))


def _vector(path: PathLike, size: int) -> tuple[list[str], Labels]:
    """The entries and labels of a table with one row or one column of entries."""
    rows, readings = _cells(path), []
    for table in (rows, list(map(list, zip(*rows, strict=True)))):
        extra = len(table[0]) - size
        labels = table[0][extra:] if len(table) == 2 else None
        if len(table) <= 2 and extra in (0, 1) and not any(map(_is_fractional, (labels or []) + table[-1][:extra])):
            readings.append((table[-1][extra:], labels))
    if len(rows) == size and all(len(row) == 2 and is_number(",".join(row)) for row in rows):
        readings = [(cells, labels) for cells, labels in readings if len(set(labels or ())) == size]
        readings.append(([".".join(row) for row in rows], None))
    if not readings:
        raise ModelError(
            f"{path} must be one row or one column of {size} probabilities, but has "
            f"{count(len(rows), 'row')} of {count(len(rows[0]), 'cell')}."
        )
    return next((reading for reading in readings if _closes(reading[0])), readings[0])


def _entries(rows: Rows) -> np.ndarray:
    try:
        return np.array(rows, dtype=float)
    except ValueError:
        return np.array([list(map(with_point, row)) for row in rows], dtype=object)


def _first_named(*candidates: Labels) -> Labels:
    """The first labels that are more than a program's numbering, such as R's V1, V2, V3."""
    for labels in filter(None, candidates):
        if not counts_up([match[1] if (match := _AUTOMATIC.fullmatch(label)) else "" for label in labels]):
            return labels
    return None


def _loosely(label: str) -> str:
    """A label without what R, a change of case, or a "to" and a "from" do to it."""
    return re.sub(r"^(?:(?:to|from)[ _.]|[xv](?=[0-9]))|[\W_]", "", label.casefold())


def _matching(labels: list[str], states: list[str]) -> list[int] | None:
    for key in (str, str.casefold, _loosely):
        places = {key(label): k for k, label in enumerate(labels)}
        if len(places) == len(labels) == len(states) and places.keys() == set(map(key, states)):
            return [places[key(state)] for state in states]
    return None


def _order(path: PathLike, labels: Labels, states: Labels, size: int) -> list[int]:
    """For each state, its position among ``labels``."""
    if labels is not None and len(set(labels)) < len(labels):
        raise ModelError(f"{path} has the label {quoted(Counter(labels).most_common(1)[0][0])} more than once.")
    if labels is None or states is None:
        return list(range(size))
    if (order := _matching(labels, states)) is not None:
        return order
    if not (_first_named(labels) and _first_named(states)):
        return list(range(size))
    stray = next(label for label in labels if label not in states)
    hint = suggestion(stray, states) or f" They are {listing(map(quoted, states), 6)}."
    raise ModelError(f"{path} has the label {quoted(stray)}, which is not one of the states.{hint}")


def _typed(labels: Labels) -> list[Any] | None:
    return labels and [label if str(value := whole(label)) != label or value is None else value for label in labels]
