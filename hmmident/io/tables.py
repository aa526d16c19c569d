"""Text tables, as spreadsheets, R and people write them, cut into cells."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, compress, filterfalse
from typing import NamedTuple

from hmmident.algebra.parser import DECIMAL
from hmmident.errors import ModelError, quoted
from hmmident.files import PathLike

REMARKS = frozenset(["remark", "remarks", "note", "notes", "comment", "comments"])
"""Headers of columns that are passed over."""

_SEPARATORS = ("\t", ";", "|", ",")
_SAMPLED_LINES = 200
_QUOTED = re.compile(r'"[^"]*"')
_COMMENT = re.compile(r'[ \t"]*#(?!N/A|NV|[A-Z/0]+[!?])')
"""A spreadsheet's #N/A and #DIV/0! are cells."""
_NUMBER = re.compile(rf"[+-]?{DECIMAL}(?: ?%| ?/ ?[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]*,[0-9]+(?:[eE][+-]?[0-9]+)? ?%?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SPACED_NUMBERS = re.compile(r"(?:^|[ ,])[+-]?[0-9.]+ +[+-]?[0-9.]")
_TYPESET = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " ", "\N{MINUS SIGN}": "-"})

Row = tuple[str, ...]


class Grid(NamedTuple):
    """The rows of a file that hold something. Cells are stripped, and empty ones at a row's end are dropped."""

    rows: list[Row]
    lines: list[int]
    """The line of each row, from 1."""
    blank: list[int]
    """The lines that hold nothing."""
    separator: str


def split(path: PathLike, text: str, *, comments: bool = True) -> Grid:
    """The cells of ``text``. ``comments`` skips lines that begin with #."""
    lines = io.StringIO(text.translate(_TYPESET).rstrip("\x1a"), newline=None).readlines()
    declared = re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE) if lines else None
    skipped = {k for k, line in enumerate(lines) if _COMMENT.match(line)} if comments and "#" in text else set()
    for k in (skipped := skipped | ({0} if declared else set())):
        lines[k] = "\n"
    separator = declared[1] if declared else _separator(lines)
    rows = _cut(path, lines, separator)
    empty = [] if all(rows) else [k + 1 for k, row in enumerate(rows) if not row and k not in skipped]
    grid = Grid(list(filter(None, rows)), list(compress(range(1, len(rows) + 1), rows)), empty, separator)
    if not grid.rows:
        raise ModelError(f"{path} is empty.")
    label, *sums = grid.rows[-1]
    if label.casefold() in ("total", "totals", "sum") and any(map(is_number, sums)) and label not in grid.rows[0]:
        raise ModelError(f"{path}, line {grid.lines[-1]} holds totals. Remove it.")
    return grid


def _cut(path: PathLike, lines: list[str], separator: str) -> list[Row]:
    """The cells of each line. Data files repeat a few lines many times, and each is cut once."""
    distinct = list(dict.fromkeys(lines))
    texts = [line.replace("\t", " ").strip() for line in distinct] if separator == " " else distinct
    rows: list[Row] = []
    try:
        reader = csv.reader(chain(texts, [""]), delimiter=separator, skipinitialspace=True)
        for cells in reader:
            if reader.line_num != len(rows) + 1:
                number = lines.index(distinct[len(rows)]) + 1
                raise ModelError(f"{path}, line {number}: a quotation mark is not closed, or a cell has several lines.")
            while cells and not cells[-1].strip():
                cells.pop()
            rows.append(tuple(map(str.strip, cells)))
    except (csv.Error, ValueError) as error:
        raise error if isinstance(error, ModelError) else ModelError(f"{path} is not a table: {error}.") from None
    if len(distinct) == len(lines):
        return rows[:-1]
    return list(map(dict(zip(distinct, rows, strict=False)).__getitem__, lines))


def _separator(lines: list[str]) -> str:
    """The first separator that half of the lines have: a comma comes last, as it may be a decimal mark."""
    filled = list(filterfalse(str.isspace, lines))
    sample = [_QUOTED.sub("_", line[:10_000]) for line in filled[:: len(filled) // _SAMPLED_LINES + 1]]
    spaced = any(map(_SPACED_NUMBERS.search, sample[-2:]))
    for separator in _SEPARATORS:
        found = sum(separator in line.strip() for line in sample)
        if found and 2 * found >= len(sample) and not (separator == "," and spaced):
            return separator
    # Rows of one cell beside longer ones, as in sequences of several lengths.
    rare = (mark for mark in _SEPARATORS if any(mark in line.strip() for line in sample[len(sample) > 1 :]))
    return " " if spaced else next(rare, " ")


def is_number(cell: str) -> bool:
    """Whether a cell is a decimal, with a point or a comma, a percentage or a fraction."""
    return bool(_NUMBER.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell))


def with_point(cell: str) -> str:
    """A decimal comma as a point."""
    return cell.replace(",", ".") if "," in cell and _DECIMAL_COMMA.fullmatch(cell) else cell


def number(cell: str) -> float:
    """The value of a decimal with a point or a comma; NaN for anything else."""
    try:
        return float(with_point(cell))
    except ValueError:
        return math.nan


def whole(cell: str) -> int | None:
    """The value of a cell such as ``3``, ``3.0`` or ``3e+00``."""
    value = number(cell)
    return int(value) if abs(value) < 2**53 and value.is_integer() else None


def doubtful_thousands(cells: Sequence[str], separator: str) -> int | None:
    """The position of a cell such as ``1,250``, unless its column shows the mark to be a decimal one."""
    for mark in ",.":
        marked = (cell for cell in cells if mark in cell and cell != mark)
        if (first := next(marked, None)) and all(map(_THOUSANDS.fullmatch, chain([first], marked))):
            # A program that keeps three decimals keeps them in every cell; one that drops zeros would not write 1.250.
            uneven = any(cell.isdecimal() for cell in cells)
            if mark == "," or (uneven and (separator == ";" or any(x[-1] == "0" for x in cells if mark in x))):
                return cells.index(first)
    return None


def folded(cell: str) -> str:
    """A cell without its letter case and its typographic forms."""
    return unicodedata.normalize("NFKC", cell).casefold()


def index(place: str, what: str, cell: str, first: int, last: int) -> int:
    """The position from 0 of something that is numbered from ``first`` to ``last``."""
    if (value := whole(cell)) is None or not first <= value <= last:
        raise ModelError(f"{place}: {what} must be a whole number from {first} to {last:,}, not {quoted(cell)}.")
    return value - first


def counts_up(cells: Sequence[str]) -> bool:
    """Whether the cells are 0, 1, 2... or 1, 2, 3..."""
    first = whole(cells[0]) if cells else None
    return first in (0, 1) and all(whole(cell) == value for value, cell in enumerate(cells, first or 0))
