"""Writing the model file format ``hmmident/1``."""

import json
import math
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmident.algebra.parser import MAX_DIGITS
from hmmident.algebra.rational import RationalArray
from hmmident.errors import ModelError
from hmmident.models.blocks import Block

if TYPE_CHECKING:
    from hmmident.models.chain import Chain, Step
    from hmmident.models.model import Model

FORMAT = "hmmident/1"


def _fraction(numerator: int, denominator: int, decimals: bool) -> int | float | str:
    if max(abs(numerator), denominator).bit_length() > 3.32 * MAX_DIGITS:
        raise ModelError(f"A model file holds numbers of at most {MAX_DIGITS:,} digits. Save model.floating().")
    if denominator == 1:
        return numerator
    if decimals and Fraction(repr(numerator / denominator)) == Fraction(numerator, denominator):
        return numerator / denominator
    return f"{numerator}/{denominator}"


def block_entries(block: Block, decimals: bool = False) -> Any:
    """A block as nested lists. With ``decimals``, fractions that have a short decimal are written as that."""
    if isinstance(block.numbers, RationalArray):
        flat = list(map(partial(_fraction, decimals=decimals), *(p.ravel().tolist() for p in block.numbers.parts)))
    else:
        flat = block.numbers.ravel().tolist()
    for place, entry in {**block.written, **dict.fromkeys(block.stars, "*")}.items():
        flat[place] = str(entry)
    return np.fromiter(flat, dtype=object, count=len(flat)).reshape(block.shape).tolist()


def to_dict(model: "Model") -> dict[str, Any]:
    decimals = model.exact and model._rounding.relative > 0
    spec: dict[str, Any] = {"format": FORMAT, "arithmetic": "exact" if model.exact else model.precision.relative}
    if model.precision.absolute:
        spec["resolution"] = model.precision.absolute
    chains = [_chain(chain, decimals) for chain in model.cohorts]
    spec |= chains[0] if model.cohorts[0] is model else {"cohorts": chains}
    if values := model.values:
        spec["values"] = {
            key: x if isinstance(x, float) else _fraction(x.numerator, x.denominator, decimals)
            for key, x in values.items()
        }
    if bounds := model.bounds:
        spec["bounds"] = {key: [end if math.isfinite(end) else None for end in ends] for key, ends in bounds.items()}
    return spec


def _chain(chain: "Chain", decimals: bool) -> dict[str, Any]:
    spec: dict[str, Any] = {key: list(labels) for key in ("states", "symbols") if (labels := getattr(chain, key))}
    spec["initial"] = block_entries(chain.initial_block, decimals) if chain.initial_block else "stationary"
    steps = [_step(step, decimals) for step in chain.steps]
    spec |= {"steps": steps} if chain.time_varying else steps[0]
    implied = len(steps) if chain.time_varying else None
    return spec if chain.length == implied else spec | {"length": chain.length}


def _step(step: "Step", decimals: bool) -> dict[str, Any]:
    entries = partial(block_entries, decimals=decimals)
    blocks = filter(None, (step.transition, step.joint, step.emission))
    spec = {block.name.rpartition(".")[2]: entries(block) for block in blocks}
    return spec | ({"emission": [law.to_dict(entries) for law in step.laws]} if step.laws else {})


def to_text(spec: Any) -> str:
    """JSON with one row of a matrix on each line."""
    return _layout(spec, "") + "\n"


def _layout(value: Any, indent: str) -> str:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if not {list, dict} & set(map(type, items)):
        return json.dumps(value)
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(key)}: {_layout(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
