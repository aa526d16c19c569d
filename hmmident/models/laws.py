"""Emission laws: what a state emits when that is not a symbol from a listed alphabet."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.models.blocks import Block, Kind
from hmmident.models.entries import Written, is_listed, read
from hmmident.models.keys import checked_keys

MAX_NESTING = 8
MAX_TRIALS = 100_000

FAMILIES: dict[str, dict[str, tuple[Kind, int]]] = {
    "normal": {"mean": ("real", 0), "sd": ("positive", 0)},
    "multivariate_normal": {"mean": ("real", 1), "covariance": ("covariance", 2)},
    "exponential": {"rate": ("positive", 0)},
    "poisson": {"rate": ("positive", 0)},
    "binomial": {"p": ("unit", 0)},
    "bernoulli": {"p": ("unit", 0)},
    "categorical": {"probabilities": ("probabilities", 1)},
    "independent": {},
    "mixture": {"weights": ("probabilities", 1)},
}
"""Each family's parameters, with their kind and their number of axes."""

PARTS = {"independent": "channels", "mixture": "components"}
FINITE = ("binomial", "bernoulli", "categorical")


@dataclass(frozen=True, eq=False)
class Law:
    """A law of one of ``FAMILIES``. An observation is a flat vector with an entry for each of ``coordinates``."""

    family: str
    parameters: Mapping[str, Any]
    """A ``Block`` for each of the family's parameters."""
    parts: tuple["Law", ...] = ()
    """The channels of an independent law, or the components of a mixture."""
    trials: int = 1

    @cached_property
    def coordinates(self) -> tuple[str, ...]:
        """For each coordinate of an observation, "real" or "count"."""
        if self.family == "independent":
            return tuple(coordinate for part in self.parts for coordinate in part.coordinates)
        if self.family == "mixture":
            return self.parts[0].coordinates
        if self.family == "multivariate_normal":
            return ("real",) * self.parameters["mean"].shape[0]
        return ("real",) if self.family in ("normal", "exponential") else ("count",)

    @cached_property
    def shape(self) -> tuple[Any, ...]:
        """What laws share that differ only in their parameters' values."""
        sizes = (block.shape for block in self.parameters.values())
        return self.family, self.trials, *sizes, *(part.shape for part in self.parts)

    @property
    def blocks(self) -> Iterator[Block]:
        yield from self.parameters.values()
        for part in self.parts:
            yield from part.blocks

    def map(self, change: Callable[[Any], Any]) -> "Law":
        """The law with ``change`` applied to each block, in the order of ``blocks``."""
        parameters = {key: change(block) for key, block in self.parameters.items()}
        return replace(self, parameters=parameters, parts=tuple(part.map(change) for part in self.parts))

    def floats(self, parameter: str) -> np.ndarray:
        return np.asarray(self.parameters[parameter].numbers, dtype=float)

    def to_dict(self, entries: Callable[[Block], Any] | None = None) -> dict[str, Any]:
        """The law as the constructors and the model file take it."""
        from hmmident.models.writing import block_entries

        spec = {"family": self.family, **({"n": self.trials} if self.family == "binomial" else {})}
        spec |= {key: (entries or block_entries)(block) for key, block in self.parameters.items()}
        return spec | ({PARTS[self.family]: [part.to_dict(entries) for part in self.parts]} if self.parts else {})

    def __repr__(self) -> str:
        return f"Law({self.to_dict()})"


def read_laws(name: str, specs: Any, exact: bool = False, depth: int = 0, alike: bool = True) -> tuple[Law, ...]:
    """Laws whose blocks are still ``Written``. With ``alike`` they must all describe the same kind of observation."""
    if not is_listed(specs) or not len(specs):
        raise ModelError(f"{name} must be a list of emission laws.")
    if depth > MAX_NESTING:
        raise ModelError(f"Emission laws are nested more than {MAX_NESTING} deep.")
    laws = tuple(_read_law(f"{name}[{k}]", spec, exact, depth) for k, spec in enumerate(specs))
    for k, law in enumerate(laws if alike else ()):
        if law.coordinates != laws[0].coordinates:
            mine, first = (", ".join(item.coordinates[:8]) for item in (law, laws[0]))
            raise ModelError(f"{name}[{k}] emits ({mine}), but {name}[0] emits ({first}). They must be of one kind.")
    return laws


def _read_law(name: str, spec: Any, exact: bool, depth: int) -> Law:
    spec = spec.to_dict() if isinstance(spec, Law) else spec
    spec = {"family": "categorical", "probabilities": spec} if is_listed(spec) else spec
    family = _family(name, spec)
    keys = [*FAMILIES[family], *([PARTS[family]] if family in PARTS else []), *(["n"] if family == "binomial" else [])]
    spec = checked_keys(name, spec, ["family", *keys], required=keys)
    parameters = {
        key: read(f"{name}.{key}", kind, spec[key], axes, exact=exact) for key, (kind, axes) in FAMILIES[family].items()
    }
    if family == "poisson" and _is_zero(parameters["rate"]):
        # The point mass at 0, as zero-inflated models and fits have it. The zero is structural, and no parameter.
        return _read_law(name, [1, 0], exact, depth)
    parts: tuple[Law, ...] = ()
    if family in PARTS:
        parts = read_laws(f"{name}.{PARTS[family]}", spec[PARTS[family]], exact, depth + 1, family == "mixture")
    if family == "mixture" and parameters["weights"].shape != (len(parts),):
        raise ModelError(f"{name} has {parameters['weights'].shape[0]} weights for {len(parts)} components.")
    if family == "multivariate_normal" and parameters["covariance"].shape != parameters["mean"].shape * 2:
        raise ModelError(f"{name}.covariance must be a square matrix with a row for each entry of the mean.")
    return Law(family, parameters, parts, whole_number(f"{name}.n", spec.get("n", 1), 1, MAX_TRIALS))


def _is_zero(entry: Written) -> bool:
    numbers = (np.any(part != 0) for part in (entry.fractions, entry.decimals) if part is not None)
    return not (entry.expressions or entry.stars or any(numbers))


def _family(name: str, spec: Any) -> str:
    keys = {str(key).strip().lower(): value for key, value in spec.items()} if isinstance(spec, Mapping) else {}
    if not isinstance(keys.get("family"), str):
        raise ModelError(f"{name} must be a row of probabilities, or an object with a family: {', '.join(FAMILIES)}.")
    family = keys["family"].strip().lower().replace(" ", "_").replace("gaussian", "normal")
    if family not in FAMILIES:
        hint = suggestion(family, FAMILIES) or f" The families are {', '.join(FAMILIES)}."
        raise ModelError(f"{name} has the unknown family {quoted(keys['family'])}.{hint}")
    return "multivariate_normal" if family == "normal" and "covariance" in keys else family


def whole_number(name: str, value: Any, least: int, most: float) -> int:
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        value = int(value)
    numeric = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    if not numeric or not least <= value <= most or value != int(value):
        raise ModelError(f"{name} must be a whole number from {least} to {most:,}, not {quoted(value)}.")
    return int(value)
