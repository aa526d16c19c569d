"""Where the observations of a data file begin. A line that could be a mistyped observation is never passed over."""

import re
from collections.abc import Sequence

from hmmident.errors import ModelError, quoted
from hmmident.files import PathLike
from hmmident.io.observations import Observations
from hmmident.io.tables import Grid, Row, counts_up, folded
from hmmident.results import listing

MAX_HEADING_LINES = 10

ROLES = {
    **dict.fromkeys(["sequence", "id", "subject", "individual"], "sequence"),
    **dict.fromkeys(["weight", "weights", "frequency", "freq", "count"], "weight"),
    "cohort": "cohort",
    **dict.fromkeys(["time", "times"], "time"),
}

_USUAL_HEADER = re.compile(r"(obs|observation|observed|symbol|value|state|emission|output|data|history|label|seq)s?")
_VARIABLE = re.compile(r"[xyz]|[vxy][1-9]")
_FAILED_READING = re.compile(r"missing|unknown|unk|error|err|nil|void|n\.?[ad]\.?|zero|one|two|yes|no")
_LOOKALIKES = str.maketrans("oli", "011")


def first_data_row(path: PathLike, grid: Grid, kind: Observations, wanted: Sequence[str]) -> int:
    """The number of rows that are a title or a header. The names in ``wanted`` are known to be headers."""
    start, names = _first_likely_row(path, grid, kind), {*ROLES, *(folded(str(name).strip()) for name in wanted)}
    for k in reversed(range(start)):
        row = grid.rows[k]
        if any(cell in names or _USUAL_HEADER.fullmatch(cell) for cell in map(folded, row)):
            break
        if len(row) > 1 and grid.separator != " ":
            break
        if _may_be_slip(text := " ".join(row), kind):
            raise ModelError(
                f"{path}, line {grid.lines[k]}: {quoted(text)} may be a heading or a mistyped observation. Correct it; "
                f"or begin a title with #, or name a header with the option columns.{_symbols_of(kind)}"
            )
    return start


def _first_likely_row(path: PathLike, grid: Grid, kind: Observations) -> int:
    for k, row in enumerate(grid.rows[: MAX_HEADING_LINES + 1]):
        cells = [cell for cell in row[:50] if cell]
        if kind.is_label(grid.separator.join(row)):
            return k
        if any(cell.casefold() in ROLES and not kind.is_one(cell) for cell in cells) and grid.separator != " ":
            if len(cells) > 1 and k + 1 < len(grid.rows):
                return k + 1
        elif _is_pandas_header(row, grid.rows[k + 1 : k + 50]):
            return k + 1
        elif _holds_data(cells, kind, grid.separator == " " and len(row) != len(grid.rows[-1])):
            return k
    example = quoted(" ".join(grid.rows[min(len(grid.rows) - 1, MAX_HEADING_LINES)]))
    raise ModelError(f"{path} does not begin with observations: it has rows such as {example}.{_symbols_of(kind)}")


def _symbols_of(kind: Observations) -> str:
    return f" The model's symbols are {listing(map(quoted, kind.symbols), 8)}." if kind.symbols else ""


def _holds_data(cells: list[str], kind: Observations, may_be_prose: bool) -> bool:
    found = list(map(kind.is_data, cells))
    if may_be_prose and len(cells) > 1:
        words = sum(not data and _letters(cell) > 1 for cell, data in zip(cells, found, strict=True))
        return any(found) and (2 * words < len(cells) or kind.is_label(cells[0]))
    return any(found) and not (cells[0].casefold() in ROLES and not found[0])


def _is_pandas_header(row: Row, below: list[Row]) -> bool:
    """An empty corner before 0, 1, 2..., above rows that are numbered."""
    return not row[0] and counts_up(row[1:]) and len(below) > 2 and counts_up([cells[0] for cells in below])


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text[:1000]))


def _may_be_slip(line: str, kind: Observations) -> bool:
    """Whether a line that is no observation has the form of one: a word among words, or nearly a number."""
    text, words = folded(line), [symbol for symbol in kind.symbols if _letters(symbol)]
    if all(map(_VARIABLE.fullmatch, text.split())) and not any(len(word) <= 2 for word in words):
        return False
    if any(len(word) > 1 for word in words):
        return len(text.split()) <= 1 + max(len(word.split()) for word in words)
    if _letters(text) < 2 or _FAILED_READING.fullmatch(text) or kind.is_one(text.translate(_LOOKALIKES)):
        return True
    if words and len(text) == 2:
        return True
    run = text if words else text.translate(_LOOKALIKES)
    return 2 * sum(map(kind.is_label, run[:1000])) > len(run[:1000])
