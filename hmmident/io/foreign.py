"""What the converters share: recognizing a library's classes, and building laws that keep its ties."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from hmmident.algebra.expressions import Expression, number, product
from hmmident.errors import ModelError
from hmmident.models import HMM
from hmmident.models.blocks import Block
from hmmident.models.laws import whole_number
from hmmident.models.reading import from_dict

MAX_COUNT_VECTORS = 2000

Spec = dict[str, Any]


def library_class(source: Any, library: str, likelihood: Iterable[str] = ()) -> str:
    """The name of the library's class behind ``source``. A subclass must leave the ``likelihood`` methods alone."""
    for cls in type(source).__mro__:
        if cls.__module__.partition(".")[0] == library:
            return cls.__name__
        if method := next((name for name in likelihood if name in vars(cls)), None):
            raise ModelError(f"{cls.__name__} cannot be converted: it replaces {library}'s {method} with its own.")
    raise ModelError(f"An object of type {type(source).__name__} does not come from {library}.")


def checked_array(name: str, values: Any, axes: int, states: int | None = None) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "fiu" or array.ndim != axes or not array.size or states not in (None, len(array)):
        rows = "" if states is None else f", the first of {states} states"
        raise ModelError(f"{name} must be an array of numbers with {axes} axes{rows}; its shape is {array.shape}.")
    return array


@dataclass(frozen=True)
class Tied:
    """Numbers in a law that the source does not leave free: ``entries`` gives them in the names of ``values``."""

    numbers: Any
    entries: Any
    values: Mapping[str, Any]


def channels(laws: Iterable[Spec]) -> Spec:
    first, *others = laws
    return {"family": "independent", "channels": [first, *others]} if others else first


def each_channel(family: str, parameter: str, values: np.ndarray) -> Spec:
    return channels({"family": family, parameter: value} for value in values)


def mixture(weights: np.ndarray, components: Iterable[Spec]) -> Spec:
    return {"family": "mixture", "weights": weights, "components": list(components)}


def diagonal_normal(means: np.ndarray, sds: Any, shared: str = "") -> Spec:
    """Independent normal channels. With ``shared``, all have the one standard deviation of that name."""
    sds = np.broadcast_to(sds, means.shape)
    spreads = [Tied(sds[0], shared, {shared: sds[0]})] * len(means) if shared and len(means) > 1 else sds
    return channels({"family": "normal", "mean": mean, "sd": sd} for mean, sd in zip(means, spreads, strict=True))


def full_normal(means: np.ndarray, covariance: np.ndarray, shared: str | None = None) -> Spec:
    """A normal law. Laws with the same prefix ``shared`` have one covariance between them."""
    if len(means) == 1:
        sd, name = standard_deviations(covariance).ravel()[0], f"{shared}sd"
        return {"family": "normal", "mean": means[0], "sd": sd if shared is None else Tied(sd, name, {name: sd})}
    spread: Any = covariance
    if shared is not None:
        axis = range(len(covariance))
        names = [[f"{shared}covariance[{min(i, j)},{max(i, j)}]" for j in axis] for i in axis]
        spread = Tied(covariance, names, {names[i][j]: covariance[i, j] for i in axis for j in axis[i:]})
    return {"family": "multivariate_normal", "mean": means, "covariance": spread}


def standard_deviations(variances: np.ndarray) -> np.ndarray:
    if not (variances > 0).all():
        raise ModelError(f"A variance is {variances.min()}, but must be positive. Has the fit collapsed?")
    return np.sqrt(variances)


def untied(spec: Any) -> Any:
    """``spec`` with plain numbers for each ``Tied``."""
    if isinstance(spec, dict):
        return {key: untied(item) for key, item in spec.items()}
    if isinstance(spec, list):
        return list(map(untied, spec))
    return spec.numbers if isinstance(spec, Tied) else spec


def _with_ties(free: Any, spec: Any, ties: list[Tied]) -> Any:
    if isinstance(spec, Tied):
        ties.append(spec)
        return spec.entries
    if isinstance(spec, dict):
        return {key: _with_ties(item, spec.get(key), ties) for key, item in free.items()}
    if isinstance(spec, list):
        return [_with_ties(*pair, ties) for pair in zip(free, spec, strict=True)]
    return free


def with_laws(transition: Any, laws: list[Spec], initial: Any, **options: Any) -> HMM:
    """The model with these laws: one of numbers, or where some are tied, one of unknowns with values."""
    if all(isinstance(law, dict) and law["family"] == "categorical" for law in laws):
        rows = [law["probabilities"] for law in laws]
        return HMM(transition, rows, initial, **options)
    model = HMM(transition, untied(laws), initial, **options)
    ties: list[Tied] = []
    _with_ties(laws, laws, ties)
    if not ties:
        return model
    values = {name: value for tie in ties for name, value in tie.values.items()}
    return restricted(model, lambda free: {"emission": _with_ties(free.to_dict()["emission"], laws, [])}, values, model)


def restricted(model: HMM, changes: Callable[[HMM], Spec], values: Mapping[str, Any], point: HMM | None) -> Any:
    """``model`` with its unknowns spelled out, and the keys that ``changes`` returns for that form replaced.

    ``values`` are those of any new names, and ``point`` is the result in numbers, where that is known. Dropping a tie
    would keep the process but change the number of parameters, and so the verdicts and the fits.
    """
    free = model.freed()
    tied = from_dict(free.to_dict() | changes(free) | {"values": None}).noted(*model.notes)
    given = free.values | dict(values)
    if point is not None and not model.exact:
        return tied.known_at(given, point)
    known = {name: given[name] for name in tied.parameters if name in given}
    return tied.with_values(known, exact=model.exact or model.precision)


def row_entries(block: Block | None, row: int) -> list[Expression]:
    """One row of a matrix of unknowns, each entry spelled out."""
    assert block is not None
    places = block.rows[row].tolist()
    own = block.stars[bisect_left(block.stars, places[0]) : bisect_right(block.stars, places[-1])]
    entries = replace(block, stars=own).expressions  # the other rows need not be spelled out
    if len(own) == len(places):
        return [entries[place] for place in places]
    fixed = block.rational[row].tolist()
    return [entries.get(place) or number(x) for place, x in zip(places, fixed, strict=True)]


def multinomial(transition: Any, probabilities: np.ndarray, initial: Any, trials: Any) -> HMM:
    """Counts of ``trials`` draws: a symbol for one draw, a binomial law for two categories, else the count vectors."""
    trials, categories = whole_number("The number of trials", trials, 1, 10**5), probabilities.shape[1]
    draws = HMM(transition, probabilities, initial)
    if trials == 1:
        return draws
    if categories == 2:
        laws = [{"family": "binomial", "n": trials, "p": p} for p in probabilities[:, 0]]
        return HMM(transition, laws, initial).noted("An observation is the count of the first category.")
    if math.comb(trials + categories - 1, trials) > MAX_COUNT_VECTORS:
        raise ModelError(
            f"A multinomial law with {trials} trials and {categories} categories cannot be converted: it has more "
            f"than {MAX_COUNT_VECTORS:,} count vectors."
        )
    outcomes = combinations_with_replacement(range(categories), trials)
    vectors = [np.bincount(drawn, minlength=categories).tolist() for drawn in outcomes]

    def changes(free: HMM) -> Spec:
        rows = (row_entries(free.steps[0].emission, state) for state in range(free.size))
        emission = [[_multinomial_mass(row, counts) for counts in vectors] for row in rows]
        return {"emission": emission, "symbols": [",".join(map(str, counts)) for counts in vectors]}

    return restricted(draws, changes, {}, None)


def _multinomial_mass(probabilities: Sequence[Expression], counts: Sequence[int]) -> Expression:
    ways = math.factorial(sum(counts)) // math.prod(map(math.factorial, counts))
    return product([number(ways), *(p**k for p, k in zip(probabilities, counts, strict=True))])
