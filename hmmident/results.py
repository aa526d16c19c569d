"""What all results share: one report, rendered as text, HTML or plain data."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

import numpy as np

from hmmident.errors import UndecidedError

_Class = TypeVar("_Class")


class Table(NamedTuple):
    """Rows of cells in a report. A cell is text, a number or a ``Formula``."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class Formula(NamedTuple):
    """A SymPy expression in a report, typeset in notebooks."""

    expression: Any
    label: str = ""

    def __str__(self) -> str:
        return f"{self.label}{self.expression}"


Block = str | Table | Formula


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def result(cls: type[_Class]) -> type[_Class]:
    """Make a ``Result`` subclass a frozen dataclass that keeps the report as its ``repr``."""
    return dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)


class Result:
    """An answer that prints as a short report in plain words."""

    _derived: ClassVar[tuple[str, ...]] = ()
    """Properties that ``to_dict`` exports beside the public fields."""

    def report(self) -> Iterable[Block]:
        """The paragraphs, tables and formulas of the report, the verdict first. They hold unescaped text."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The result as data that ``json.dumps`` accepts. Fractions and expressions become strings."""
        fields = [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        return {name: plain(getattr(self, name)) for name in (*fields, *self._derived) if not name.startswith("_")}

    def __repr__(self) -> str:
        return "\n".join(map(_text, self.report()))

    def _repr_html_(self) -> str:
        return "\n".join(map(_html, self.report()))


def decided(verdict: bool | None, question: str) -> bool:
    """The verdict, for ``__bool__``: an undecided one must not pass for a "no"."""
    if verdict is None:
        raise UndecidedError(f"It is undecided {question}. Print the result to see why.")
    return verdict


def plain(value: Any) -> Any:
    """``value`` in JSON's types."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all()):
            return value.tolist()
        value = value.tolist()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, complex):
        return {"re": plain(value.real), "im": plain(value.imag)}
    if isinstance(value, Fraction):  # str() refuses integers of more than 4,300 digits
        return "/".join(str(Decimal(part)) for part in value.as_integer_ratio()[: 1 + (value.denominator > 1)])
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value)


def printable(text: str) -> str:
    """``text`` with control characters escaped, so that a label cannot drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listing(items: Iterable[object], limit: int = 12) -> str:
    """``a, b and c``, or the first ``limit`` items and a count of the rest."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words[limit:] = [f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def count(number: int, noun: str) -> str:
    """``1 state``, ``2 states``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown(value: Any, digits: int = 6) -> str:
    """A number for a report: a short fraction as it is, anything else to ``digits`` significant digits."""
    if isinstance(value, Fraction) and value.denominator >= 10**9:
        return f"{Context(digits).divide(value.numerator, value.denominator):g}"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _cell(value: object) -> str:
    return printable(shown(value))


def _text(block: Block) -> str:
    if isinstance(block, Formula):
        return "  " + _cell(block)
    if isinstance(block, str):
        return printable(block)
    rows = [[_cell(cell) for cell in row] for row in (block.header, *block.rows) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _inline(value: object) -> str:
    from html import escape

    if isinstance(value, Formula):
        return f"{_inline(value.label)}\\({escape(latex(value.expression))}\\)"
    # MathJax would typeset a label such as "$x$"; it leaves elements of these classes alone.
    return f'<span class="tex2jax_ignore mathjax_ignore">{escape(_cell(value))}</span>'


def _html(block: Block) -> str:
    if not isinstance(block, Table):
        return f"<p>{_inline(block)}</p>"
    rows = [("th", block.header), *(("td", row) for row in block.rows)]
    lines = ("".join(f"<{tag}>{_inline(cell)}</{tag}>" for cell in row) for tag, row in rows if row)
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


_LATEX_SPECIALS = {ord(c): "\\" + c for c in "#$%&_{}"} | {
    ord("\\"): r"\backslash{}",
    ord("^"): r"\hat{}",
    ord("~"): r"\sim{}",
    ord(" "): r"\ ",
}


def latex(expression: Any) -> str:
    """LaTeX for a SymPy expression. Names that are not plain identifiers are set as escaped text."""
    import sympy

    names = {
        symbol: rf"\mathtt{{{printable(str(symbol)).translate(_LATEX_SPECIALS)}}}"
        for symbol in getattr(expression, "free_symbols", ())
        if not str(symbol).isidentifier()
    }
    return sympy.latex(expression, symbol_names=names)
