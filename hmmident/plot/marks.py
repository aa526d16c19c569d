"""The entries of one step of a model, as short texts, each marked if the data do not determine it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hmmident.io.exports import nonzero_entries
from hmmident.models import Model
from hmmident.models.blocks import ROW_TOTALS, Block
from hmmident.models.chain import Chain, Step
from hmmident.plot.canvas import shortened

_LONGEST_TEXT = 18


class Mark(NamedTuple):
    text: str
    unidentifiable: bool


class Marker:
    """Marks entries by an ``Identifiability``; with ``None``, marks none. Parameters show their values, if any."""

    def __init__(self, model: Model, found: Any) -> None:
        self.points = dict(zip(model.blocks, model.at().blocks, strict=True)) if model.values else {}
        self.names = frozenset(getattr(found, "unidentifiable", None) or ())
        self.is_estimable = cache(getattr(found, "is_estimable", bool))

    def marked(self, block: Block) -> np.ndarray:
        """Which entries are unidentifiable. One such as ``psi*p`` can be estimable when its parameters are not."""
        marked = np.zeros(block.shape, dtype=bool)
        for place in np.flatnonzero(block.support | (block.kind not in ROW_TOTALS)).tolist() if self.names else ():
            if (entry := block.written.get(place)) is None:
                marked.flat[place] = block.entry_name(place) in self.names
            elif not self.names.isdisjoint(entry.names):
                marked.flat[place] = len(entry.names) == 1 or self.is_estimable(str(entry)) is False
        return marked

    def marks(self, block: Block, zeros: bool = False) -> dict[tuple[int, ...], Mark]:
        """The entries by index; those that are zero only with ``zeros``."""
        entries = dict.fromkeys(np.ndindex(block.shape) if zeros else (), 0) | nonzero_entries(block)
        if not block.is_numeric and (point := self.points.get(block)):
            values = nonzero_entries(point)
            entries = {index: _with_value(entry, values.get(index, 0)) for index, entry in entries.items()}
        marked = self.marked(block)
        return {index: Mark(_text(entry), bool(marked[index])) for index, entry in entries.items()}

    def count(self, blocks: Iterator[Block]) -> int:
        return sum(int(self.marked(block).sum()) for block in blocks)

    def beside_states(self, chain: Chain, step: Step) -> list[list[Mark]]:
        """For each state, its chance of being the first and what it emits."""
        lines: list[list[Mark]] = [[] for _ in range(chain.size)]
        if chain.initial_block and step is chain.steps[0]:
            for (state,), mark in self.marks(chain.initial_block).items():
                lines[state].append(named("start", mark))
        symbols = chain.symbol_labels
        for (state, symbol), mark in self.marks(step.emission).items() if step.emission else ():
            lines[state].append(named(f"emits {shortened(symbols[symbol], 12)}", mark))
        for state, law in enumerate(step.laws):
            for block in law.blocks:
                name = re.sub(r"^.*emission\[\d+\]\.|channels|components", "", block.name)
                marks = self.marks(block, zeros=True)
                lines[state] += [named(f"{name}{list(index) or ''}", mark) for index, mark in marks.items()]
        return lines

    def on_moves(self, chain: Chain, step: Step) -> dict[tuple[int, int], list[Mark]]:
        if not (block := step.joint or step.transition):
            return {(state, state): [Mark("1", False)] for state in range(chain.size)}
        moves: dict[tuple[int, int], list[Mark]] = {}
        for (*symbol, source, target), mark in self.marks(block).items():
            if source != target or not chain.continuous_time:
                label = named(shortened(chain.symbol_labels[symbol[0]], 12), mark) if symbol else mark
                moves.setdefault((source, target), []).append(label)
        return moves


def named(name: str, mark: Mark) -> Mark:
    return mark._replace(text=f"{name}: {mark.text}")


def at_most(marks: list[Mark], limit: int) -> list[Mark]:
    """The marks, or the first few and a count of the rest."""
    if len(marks) <= limit:
        return marks
    rest = marks[limit - 1 :]
    return [*marks[: limit - 1], Mark(f"and {len(rest):,} more", any(mark.unidentifiable for mark in rest))]


def _with_value(entry: Any, value: Any) -> Any:
    if not isinstance(entry, str) or isinstance(value, str):
        return entry
    return value if entry == "*" or len(entry) > _LONGEST_TEXT - 10 else f"{entry}={_text(value)}"


def _text(entry: Any) -> str:
    return shortened(entry, _LONGEST_TEXT) if isinstance(entry, str) else f"{float(entry):.3g}"
