"""Checks on the keys and labels in a model's description."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted, suggestion

Labels = tuple[str | int, ...]


def checked_keys(name: str, spec: Any, known: Sequence[str], required: Sequence[str] = ()) -> dict[str, Any]:
    """``spec`` with its keys in lower case, once all are known and none is missing."""
    if not isinstance(spec, Mapping):
        raise ModelError(f"{name} must be an object with keys such as {quoted(known[0])}.")
    lowered = {str(key).strip().lower(): value for key, value in spec.items()}
    if len(lowered) < len(spec):
        raise ModelError(f"{name} has a key twice, in different letter case.")
    for key in lowered:
        if key not in known:
            hint = suggestion(key, known) or f" The keys are {', '.join(known)}."
            raise ModelError(f"{name} has the unknown key {quoted(key)}.{hint}")
    for key in required:
        if key not in lowered:
            raise ModelError(f"{name} lacks the key {quoted(key)}.")
    return lowered


def _is_integer(label: Any) -> bool:
    return isinstance(label, int | np.integer) and not isinstance(label, bool | np.timedelta64)


def checked_labels(name: str, labels: Any, size: int) -> Labels | None:
    """Labels as distinct strings and integers."""
    if labels is None:
        return None
    if isinstance(labels, Mapping | set) or not hasattr(labels, "__len__") or getattr(labels, "shape", None) == ():
        raise ModelError(f"{name} must be a list of labels.")
    if len(labels) != size:
        raise ModelError(f"{name} has {len(labels)} labels, but the model has {size} {name}.")
    kept = tuple(int(x) if _is_integer(x) else str(x) for x in labels)
    if any(isinstance(x, int) and abs(x) >= 10**100 for x in kept):
        raise ModelError(f"{name} has a label of more than 100 digits.")
    text, times = Counter(map(str, kept)).most_common(1)[0]
    if times > 1:
        raise ModelError(f"{name} has the label {quoted(text)} {times} times.")
    return kept
