"""The columns of a data file: which hold observations, and which name the sequence, weight, cohort and time."""

import re
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.files import PathLike
from hmmident.io.headings import ROLES, first_data_row
from hmmident.io.observations import Observations
from hmmident.io.tables import REMARKS, Grid, Row, counts_up, is_number, whole
from hmmident.results import count, listing


class Columns(NamedTuple):
    """The rows below the header."""

    data: list[Row]
    """Each row's cells that hold observations. Empty ones at its end may be left off."""
    lines: list[int]
    names: list[str] | None
    """The header of those cells."""
    roles: dict[str, list[str]]
    """The cells of the columns "sequence", "weight", "cohort" and "time", where there are such."""
    heading: list[int]
    """The lines that were taken as a title or header."""
    separator: str = ","


def sort_columns(path: PathLike, grid: Grid, kind: Observations, wanted: Sequence[str] | None, joined: bool) -> Columns:
    """Find the header and sort the columns. With ``joined``, a comma between two numbers is a decimal comma."""
    start = first_data_row(path, grid, kind, wanted or ())
    rows, lines, heading = grid.rows[start:], grid.lines[start:], grid.lines[:start]
    header = grid.rows[start - 1] if start else None
    width = max(map(len, rows))
    numbered = width > 1 and len(rows) > 2 and counts_up([row[0] for row in rows[:50]])
    if header and len(header) == width - 1 and numbered:
        header = ("", *header)
    elif _has_split_cells(grid.separator, rows, kind, joined or (header is not None and len(header) == 1)):
        rows, header, width = [(grid.separator.join(row),) for row in rows], None, 1
    if header and _is_title(header, width, grid.separator):
        header = None
    if header is None:
        if wanted is not None:
            raise ModelError(f"{path} has no header, so it has no column {listing(map(quoted, wanted), 3)}.")
        return Columns(_unindented(path, rows, width - kind.width), lines, None, {}, heading, grid.separator)
    if width > len(header):
        line = next(line for line, row in zip(lines, rows, strict=True) if len(row) == width)
        raise ModelError(f"{path}, line {line} has {count(width, 'cell')}, but the header has {len(header)}.")
    data, roles = _sorted(path, header, kind, wanted)
    for place in range(1, len(header)):
        if (
            not header[place]
            and wanted is None
            and any(header[:place])
            and any(any(r[place : place + 1]) for r in rows)
        ):
            raise ModelError(f"{path}: column {place + 1} has no name in the header.")
    if min(map(len, rows)) < len(header):
        rows = [row if len(row) == len(header) else row + ("",) * (len(header) - len(row)) for row in rows]
    cells = {role: [row[place] for row in rows] for role, place in roles.items()}
    observed = rows if data == list(range(len(header))) else _picked(rows, data)
    return Columns(observed, lines, [header[k] for k in data], cells, heading, grid.separator)


def _picked(rows: list[Row], places: list[int]) -> list[Row]:
    return list(zip(*(map(itemgetter(place), rows) for place in places), strict=True))


def _has_split_cells(separator: str, rows: list[Row], kind: Observations, decimal_commas: bool) -> bool:
    """Whether each row is one observation with the separator in it: ``light rain``, or ``1,5``."""
    cut = [row for row in rows[:1000] if len(row) > 1]
    if kind.symbols:
        return any(kind.is_label(separator.join(row)) for row in cut)
    decimals = all(len(row) == 2 and whole(row[0]) is not None and is_number(",".join(row)) for row in cut)
    return bool(cut) and decimal_commas and decimals and separator == "," and kind.coordinates == ("real",)


def _is_title(header: Row, width: int, separator: str) -> bool:
    return len(header) != width if separator == " " else len(header) == 1 < width


def _unindented(path: PathLike, rows: list[Row], spare: int) -> list[Row]:
    """The rows without columns on the left that are empty throughout."""
    empty = 0
    while empty < spare and not any(row[empty] for row in rows):
        empty += 1
    if 0 < empty < spare:
        raise ModelError(f"{path}: the first column is empty. Remove it, or write NA for missing observations.")
    return [row[empty:] for row in rows] if empty else rows


def _sorted(
    path: PathLike, header: Row, kind: Observations, wanted: Sequence[str] | None
) -> tuple[list[int], dict[str, int]]:
    """The positions of the observations' columns, and of each column that has a role."""
    names = [name.casefold() for name in header]
    data = None if wanted is None else [_position(path, header, name) for name in wanted]
    named = [
        k for k, name in enumerate(names) if name and name not in REMARKS and not re.fullmatch(r"unnamed: \d+", name)
    ]
    roles: dict[str, int] = {}
    for k in named if len(named) > 1 else ():
        role = ROLES.get(names[k])
        if role and k not in (data or ()) and not (names[k] == "count" and kind.coordinates):
            if role in roles and names[k] != "sequence" and names[roles[role]] != "sequence":
                raise ModelError(f"{path}: {quoted(header[roles[role]])} and {quoted(header[k])} both give the {role}.")
            if role not in roles or names[roles[role]] == "sequence":
                roles[role] = k
    if data is None:
        data = [k for k in named if k not in roles.values()]
    if not data and "sequence" in roles and names[roles["sequence"]] == "sequence":
        data = [roles.pop("sequence")]
    if not data:
        raise ModelError(f"{path} has no column left for the observations. Name it with the option columns.")
    return data, roles


def _position(path: PathLike, header: Row, name: str) -> int:
    places = [k for k, cell in enumerate(header) if cell.casefold() == str(name).strip().casefold()]
    if len(places) != 1:
        hint = suggestion(name, header) or f" Its columns are {listing(map(quoted, header), 8)}."
        raise ModelError(f"{path} has {count(len(places), 'column')} named {quoted(name)}.{hint * (not places)}")
    return places[0]
