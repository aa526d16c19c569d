"""Data files for ``fit``."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted
from hmmident.files import PathLike, read_text
from hmmident.io import convert
from hmmident.io.columns import Columns, sort_columns
from hmmident.io.observations import BadCell, Observations, check_thousands
from hmmident.io.tables import Row, index, number, split
from hmmident.models import Model
from hmmident.results import Block, Result, count, listing, result

LAYOUTS = ("observations", "sequences")
BLANK_LINES = ("split", "missing", "skip")

Groups = Sequence[Sequence[int]]
"""The rows of each sequence."""


@result
class Sequences(Result):
    """The data in a file: ``hi.fit(model, data.sequences, **data.options)``. It prints how the file was read."""

    sequences: list[Any]
    """Lists of the model's symbols, with ``None`` for a missing one; with emission laws, arrays with NaN."""
    weights: list[float] | None = None
    cohorts: list[int] | None = None
    times: list[np.ndarray] | None = None
    heading: tuple[int, ...] = ()
    """The lines that were taken as a title or a header."""

    @property
    def options(self) -> dict[str, Any]:
        """The ``weights``, ``cohorts`` and ``times`` that the file has."""
        return {key: given for key in ("weights", "cohorts", "times") if (given := getattr(self, key)) is not None}

    def report(self) -> Iterator[Block]:
        total = sum(map(len, self.sequences))
        missing = sum(x.count(None) if isinstance(x, list) else int(np.isnan(x).sum()) for x in self.sequences)
        facts = [f"{count(missing, 'value')} missing"] * bool(missing) + list(self.options)
        sizes = f"{count(total, 'observation')} in {count(len(self.sequences), 'sequence')}"
        yield f"Read {sizes}{', with ' * bool(facts)}{listing(facts)}."
        if self.heading:
            yield f"Taken as a heading: line{'s' * (len(self.heading) > 1)} {listing(self.heading)}."


def read_sequences(
    path: PathLike,
    model: Any,
    *,
    layout: str | None = None,
    columns: Sequence[str] | str | None = None,
    blank_lines: str | None = None,
) -> Sequences:
    """The sequences in a text, CSV or FASTA file, as observations of ``model``.

    A line is one observation, with a column for each channel, or one sequence; ``layout`` says which, "observations" or
    "sequences", where the file does not. Columns headed ``sequence``, ``weight``, ``cohort`` and ``time`` give those;
    ``columns`` names the ones with observations. ``blank_lines`` between observations "split" sequences, are "missing"
    observations, or are to "skip". What is ambiguous is refused with the option that settles it.

    >>> import hmmident as hi, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "histories.csv")).write_text("history,weight\\n011,20\\n1?0,3")
    ...     data = read_sequences(path, hi.HMM([[0.9, 0.1], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]))
    >>> data.sequences, data.options
    ([[0, 1, 1], [1, None, 0]], {'weights': [20.0, 3.0]})
    """
    for name, value, allowed in (("layout", layout, LAYOUTS), ("blank_lines", blank_lines, BLANK_LINES)):
        if value is not None and value not in allowed:
            raise ModelError(f"{name} must be {' or '.join(map(repr, allowed))}, not {quoted(value)}.")
    model, text = convert(getattr(model, "base", model)), read_text(path)
    kind = Observations(model)
    if text.lstrip().startswith(">") and not any(symbol.startswith(">") for symbol in kind.symbols):
        table, blank, layout = _fasta(text), [], "sequences"
    else:
        grid = split(path, text, comments=not any(symbol.startswith("#") for symbol in kind.symbols))
        wanted = [columns] if isinstance(columns, str) else columns
        table, blank = sort_columns(path, grid, kind, wanted, layout == "observations"), grid.blank
    groups: Groups
    if (layout or _layout(path, table, kind)) == "sequences":
        sequences, groups = _one_a_row(path, table, kind), [[k] for k in range(len(table.data))]
    else:
        table, groups = _grouped(path, table, blank, blank_lines, kind.lengths == {1})
        values = _values(path, table, kind)
        sequences = [_taken(values, rows) for rows in groups]
    return _described(path, model, table, sequences, groups)


def _taken(values: Any, rows: Sequence[int]) -> Any:
    if isinstance(rows, range):
        return values[rows.start : rows.stop]
    return [values[k] for k in rows] if isinstance(values, list) else values[rows]


def _fasta(text: str) -> Columns:
    records: dict[int, list[str]] = {}
    for line, content in enumerate(map(str.strip, text.splitlines()), 1):
        if content.startswith(">"):
            letters = records[line] = []
        elif content:
            letters += "".join(content.split())
    return Columns(list(map(tuple, records.values())), list(records), None, {}, [])


def _layout(path: PathLike, table: Columns, kind: Observations) -> str:
    width = max(map(len, table.data))
    if width == 1 == kind.width:
        sample = [row[0] for row in table.data[:200]]
        return LAYOUTS[2 * sum(map(kind.is_run, sample)) >= len(sample)]
    if kind.width > 1 or "time" in table.roles:
        return "observations"
    if table.names:
        if width in kind.lengths or all(any(map(str.isdigit, name)) for name in table.names):
            return "sequences"
        raise ModelError(
            f"{path} has the columns {listing(map(quoted, table.names), 6)}, but the model has one channel. Name the "
            'right one with the option columns, or give the layout "sequences" if each line is a sequence.'
        )
    # Any number is a possible observation of a law, so a year or a decimal comma would pass for one.
    if kind.coordinates and len(table.data) > width - (width == 2) and width not in kind.lengths:
        comma = ' If the commas are decimal, give the layout "observations".' * (
            width == 2 and "real" in kind.coordinates
        )
        raise ModelError(
            f"{path} has {count(width, 'column')} and no header, but the model has one channel. If each line is a "
            f'sequence, give the layout "sequences"; if not, add a header and the option columns.{comma}'
        )
    return "sequences"


def _one_a_row(path: PathLike, table: Columns, kind: Observations) -> list[Any]:
    if kind.width > 1 or "time" in table.roles:
        raise ModelError(f"{path}: with several channels or with times, each line must be one observation.")
    rows = [row[: len(row) - next((k for k, cell in enumerate(reversed(row)) if cell), 0)] for row in _in_order(table)]
    if max(map(len, rows)) == 1 and set(map(len, kind.symbols)) == {1}:
        _check_leading_zeros(path, ["".join(row) for row in rows], kind)
        rows = [tuple("".join(row)) if len(row) != 1 or not kind.is_one(row[0]) else row for row in rows]
    if not all(rows):
        raise ModelError(f"{path}, line {table.lines[rows.index(())]}: the sequence is empty.")
    ends = [0, *accumulate(map(len, rows))]
    try:
        values = kind.column(list(chain.from_iterable(rows)), table.separator)
    except BadCell as error:
        hint = " Columns of weights, times or names need a header." * (table.names is None and len(rows) > 1)
        raise ModelError(f"{path}, line {table.lines[bisect_right(ends, error.position) - 1]}: {error}{hint}") from None
    return [values[start:end] for start, end in pairwise(ends)]


def _check_leading_zeros(path: PathLike, runs: list[str], kind: Observations) -> None:
    """A spreadsheet takes 0110 for the number 110."""
    shortened = len(kind.lengths) == 1 and any(len(run) < (length or 0) for length in kind.lengths for run in runs)
    if shortened and "0" in kind.symbols and all(run.isdecimal() and (run == "0" or run[0] != "0") for run in runs):
        raise ModelError(
            f"{path}: some sequences are shorter than the model's length and none begins with 0, as if a spreadsheet "
            "had dropped leading zeros. Restore them, or fill short sequences with ? at the end."
        )


def _values(path: PathLike, table: Columns, kind: Observations) -> Any:
    """The observation in each row."""
    rows, widths = table.data, set(map(len, table.data))
    if max(widths) != kind.width:
        found = listing(map(quoted, table.names), 6) if table.names else max(widths)
        raise ModelError(
            f"{path}: the model has {count(kind.width, 'channel')}, but the columns of observations are {found}. "
            "With a header, the option columns picks among them."
        )
    if len(widths) > 1:
        rows = [row + ("",) * (kind.width - len(row)) for row in rows]
    try:
        values = [kind.column(list(map(itemgetter(k), rows)), table.separator, k) for k in range(kind.width)]
    except BadCell as error:
        raise ModelError(f"{path}, line {table.lines[error.position]}: {error}") from None
    return values[0] if kind.width == 1 else np.column_stack(values)


def _grouped(
    path: PathLike, table: Columns, blank: list[int], meaning: str | None, single: bool
) -> tuple[Columns, Groups]:
    """The rows of each sequence, in a table with one observation in each row."""
    lines = table.lines
    if "sequence" in table.roles:
        groups: dict[str, list[int]] = {}
        for k, name in enumerate(table.roles["sequence"]):
            groups.setdefault(name, []).append(k)
        if "" in groups:
            raise ModelError(f"{path}, line {lines[groups[''][0]]}: the name of the sequence is missing.")
        return table, list(groups.values())
    if single:
        return table, [[k] for k in range(len(lines))]
    blank = [line for line in blank if lines[0] < line < lines[-1]]
    double_spaced = len(lines) == len(blank) + 1 > 3 and blank == [line + 1 for line in lines[:-1]]
    if blank and meaning is None and not double_spaced and "time" not in table.roles:
        raise ModelError(
            f"{path}, line {blank[0]} is blank, which may end a sequence or be a missing observation. Add a column "
            'headed sequence, or write NA, or say that blank lines are to "split", are "missing" or are to "skip".'
        )
    if blank and meaning == "missing":
        if table.roles:
            raise ModelError(
                f"{path}, line {blank[0]}: a blank line gives no {listing(table.roles)}. Write the row out."
            )
        rows = dict(zip(lines, table.data, strict=True)) | dict.fromkeys(blank, ("",))
        table = table._replace(data=[rows[line] for line in sorted(rows)], lines=sorted(rows))
    cuts = {bisect_left(lines, line) for line in blank} if meaning == "split" else set()
    return table, [range(*ends) for ends in pairwise(sorted({0, *cuts, len(table.data)}))]


def _described(path: PathLike, model: Model, table: Columns, sequences: list[Any], groups: Groups) -> Sequences:
    """The sequences with the weights, cohorts and times of their rows."""
    weights, cohorts, times, last = None, None, None, len(model.cohorts) - 1
    if "weight" in table.roles:
        weights = _one_each(path, table, "weight", _numbers(path, table, "weight"), groups)
    if "cohort" in table.roles:
        cells = zip(table.lines, table.roles["cohort"], strict=True)
        numbers = [index(f"{path}, line {line}", "the cohort", cell, 0, last) for line, cell in cells]
        cohorts = _one_each(path, table, "cohort", numbers, groups)
    elif last:
        raise ModelError(f"{path} needs a column headed cohort, from 0 to {last}: the model has {last + 1} cohorts.")
    if "time" in table.roles:
        times = _times(path, table, groups, model.cohorts[0].continuous_time)
    return Sequences(sequences, weights, cohorts, times, tuple(table.heading))


def _numbers(path: PathLike, table: Columns, role: str) -> list[float]:
    numbers = list(map(number, cells := table.roles[role]))
    try:
        check_thousands(cells, table.separator)
        if (k := next((k for k, value in enumerate(numbers) if not 0 <= value < math.inf), None)) is not None:
            raise BadCell(k, f"the {role} must be a plain number from 0 on, not {quoted(cells[k])}.")
    except BadCell as error:
        raise ModelError(f"{path}, line {table.lines[error.position]}: {error}") from None
    return numbers


def _in_order(table: Columns) -> list[Row]:
    """The rows, with columns such as y1, y2, y10 in the order of their numbers."""
    parts = [re.fullmatch(r"(\D*)([0-9]{1,9})", name) for name in table.names or ()]
    if not parts or not all(parts) or len({part[1] for part in parts if part}) > 1:
        return table.data
    order = np.argsort([int(part[2]) for part in parts if part], kind="stable").tolist()
    return [tuple(row[k] for k in order) for row in table.data]


def _one_each(path: PathLike, table: Columns, role: str, values: list[Any], groups: Groups) -> list[Any]:
    for rows in groups:
        if (odd := next((k for k in rows if values[k] != values[rows[0]]), None)) is not None:
            raise ModelError(
                f"{path}, line {table.lines[odd]}: the {role} changes within a sequence. A column headed sequence "
                "tells sequences apart; the option columns marks a column as observations."
            )
    return [values[rows[0]] for rows in groups]


def _times(path: PathLike, table: Columns, groups: Groups, continuous: bool) -> list[np.ndarray] | None:
    """Each sequence's times. A model in discrete time takes none, but they must then be evenly spaced."""
    every = np.array(_numbers(path, table, "time"))
    times = [_taken(every, rows) for rows in groups]
    step = next((own[1] - own[0] for own in times if len(own) > 1), 0)
    for rows, own in zip(groups, times, strict=True):
        spans = np.diff(own)
        if (wrong := spans < 0 if continuous else (spans <= 0) | (np.abs(spans - step) > 1e-3 * step)).any():
            demand = "in order" if continuous else "evenly spaced, as the model has no rates; write NA rows for gaps"
            raise ModelError(f"{path}, line {table.lines[rows[wrong.argmax() + 1]]}: the times must be {demand}.")
    return times if continuous else None
