"""The message for a bad row, with its likely cause."""

from fractions import Fraction

import numpy as np

from hmmident.errors import ModelError
from hmmident.models.blocks import ROW_TOTALS, Block, as_rows


def row_name(block: Block, row: int) -> str:
    return f"row {row} of {block.name}" if len(block.shape) > 1 else block.name


def row_error(
    block: Block, row: int, exact_sum: Fraction | None = None, *, place: int | None = None, demand: str = ""
) -> ModelError:
    """The error for a row that misses its sum, or for its entry at ``place``, which fails ``demand``."""
    numbers = np.asarray(block.numbers, dtype=float)
    row_sum = f"{as_rows(numbers)[row].sum():.12g}" if exact_sum is None else str(exact_sum)[:200]
    if place is None:
        name = row_name(block, row)
        fault = f"{name[0].upper() + name[1:] if name != block.name else name} sums to {row_sum}"
        fault += f", not {ROW_TOTALS[block.kind]}."
    else:
        fault = f"{block.entry_name(place)} is {numbers.flat[place]:.12g}, but {demand}."
        if block.kind == "probabilities" and block.is_numeric:
            fault += f" Its row sums to {row_sum}."
    cause = _cause(block, numbers, row) if block.kind in ROW_TOTALS and block.is_numeric else ""
    return ModelError(f"{fault} {cause}".strip())


def _cause(block: Block, numbers: np.ndarray, row: int) -> str:
    rows = as_rows(numbers)
    columns = as_rows(numbers.swapaxes(-1, -2)) if numbers.ndim > 1 else rows
    transposed = 'The columns do: transpose it, or give the convention "column".'
    if block.kind == "rates":
        if _near(columns.sum(axis=1) / max(np.abs(rows).max(), 1e-300), 0):
            return transposed
        if _near(rows.sum(axis=1), 1):
            return "The rows sum to 1: probabilities go under transition, not rates."
        return "The diagonal must be minus the sum of the row's other rates; * there works it out."
    if rows.max() <= 0 and _near(np.exp(rows).sum(axis=1), 1):
        return "The entries look like logarithms: exponentiate them."
    if rows.min() < 0:
        is_generator = numbers.ndim == 2 and _near(rows.sum(axis=1) / np.abs(rows).max(), 0)
        return "A continuous-time generator goes under rates." if is_generator else ""
    if numbers.ndim > 1 and _near(columns.sum(axis=1), 1) and not _near(rows.sum(axis=1), 1):
        return transposed.replace("do:", "sum to 1:")
    if not rows[row].any():
        is_chain = block.name.endswith(("transition", "joint"))
        return "If the state is meant to be absorbing, put 1 on the diagonal." if is_chain else "It is all zeros."
    if _near(rows.sum(axis=1) / 100, 1):
        return "The entries look like percentages: divide them by 100."
    if (rows == np.round(rows)).all():
        return "The entries look like counts: divide each row by its sum."
    if numbers.ndim == 3 and _near(numbers.sum(axis=2), 1):
        return "Each matrix is stochastic on its own, but joint[y][i][j] must sum to 1 over y and j together."
    return "That is more than the rounding of its entries explains."


def _near(values: np.ndarray, target: float) -> bool:
    return bool((np.abs(values - target) <= 0.02).all())
