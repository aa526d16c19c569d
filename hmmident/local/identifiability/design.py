"""What is unknown in a model and what is seen of it."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from hmmident.algebra.expressions import Expression, number
from hmmident.algebra.parser import parse
from hmmident.errors import ModelError, quoted, suggestion
from hmmident.models import Model
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain
from hmmident.models.parameters import Parametrization


@dataclass(frozen=True, eq=False)
class Design:
    """A model's unknowns, and the sequences from which they are to be learnt. Nothing is computed until it is needed.

    >>> from hmmident.models import HMM
    >>> Design(HMM([[1]], [["1/4", "1/4", "1/2"]])).names
    ('emission[0,0]', 'emission[0,1]')
    """

    source: Model
    known_initial: bool = False
    zeros: str = "structural"
    longest: int | None = None
    """Sequences are cut to this many observations."""
    settled: tuple[int, ...] | None = None
    """A closed class of states, in whose stationary law the chain is taken to start."""
    generic: bool = False
    """Whether the model's values are ignored."""

    @cached_property
    def model(self) -> Model:
        """The model with a name for each unknown."""
        return self.source.freed(self.known_initial, self.zeros)

    @cached_property
    def parametrization(self) -> Parametrization:
        return Parametrization(self.model)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The unknowns. With a known start, they leave out the parameters that occur nowhere else."""
        if not self.source.parameters:
            return tuple(key for block in self.starred for key in _star_names(block))
        if not self.known_initial:
            return self.source.parameters
        steps = (step for chain in self.source.cohorts for step in chain.steps)
        moving = {key for step in steps for block in step.blocks for key in block.parameters}
        return tuple(key for key in self.source.parameters if key in moving)

    @cached_property
    def starred(self) -> tuple[Block, ...]:
        """The blocks of ``model``, without the cost of giving each unknown of a large one an expression and a value."""
        if self.source.parameters:
            return self.source.blocks
        known = {id(chain.initial_block) for chain in self.source.cohorts if self.known_initial}
        estimated = self.zeros == "estimated"
        return tuple(block if id(block) in known else block.freed(estimated) for block in self.source.blocks)

    @cached_property
    def values(self) -> dict[str, Fraction]:
        """The values that parameters have, with floats read as the decimals that they print as."""
        if self.generic:
            return {}
        if not self.source.parameters and not self.source.exact:
            # Rows of floats miss their sum by a rounding, which would swamp a tiny last entry: rescale them first.
            rows = zip(self.starred, (block.rational.ravel().tolist() for block in self.source.blocks), strict=True)
            return {key: entries[place] for block, entries in rows for key, place in block.star_parameters()}
        return {key: Fraction(repr(x)) if isinstance(x, float) else x for key, x in self.model.values.items()}

    @property
    def has_values(self) -> bool:
        return not self.generic and bool(self.source.values or not self.source.parameters)

    @property
    def is_one_point(self) -> bool:
        return not self.generic and not self.source.is_symbolic

    @property
    def is_free(self) -> bool:
        """Whether the unknowns are entries, without ties, of which all or none have values."""
        return not self.distinct_entries and (self.is_one_point or not self.has_values)

    @cached_property
    def unknowns(self) -> tuple[str, ...]:
        """``names``, and the entries that complete rows of them, in the model's order."""
        starts = {chain.initial_block.name for chain in self.source.cohorts if chain.initial_block}
        listed: list[str] = []
        for block in self.starred:
            if not (self.known_initial and block.name in starts):
                listed += block.parameters if block.written else ()
                listed += _star_names(block, remainders=block.kind == "probabilities")
        return tuple(dict.fromkeys(listed))

    @cached_property
    def remainders(self) -> dict[str, int]:
        """The probabilities that are no parameters only because they complete rows, and their places among entries."""
        return {
            block.entry_name(place): self.parametrization.slices[block.name].start + place
            for block in self.model.blocks
            if block.kind == "probabilities"
            for place in sorted(block.remainders.values())
            if _completes_stars(block, place)
        }

    @cached_property
    def distinct_entries(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(entry for block in self.source.blocks for entry in block.written.values()))

    @cached_property
    def is_rational(self) -> bool:
        return all(entry.is_rational for entry in self.distinct_entries)

    @cached_property
    def is_plain(self) -> bool:
        """Whether every parameter is an entry by itself, so that the entries determine the parameters."""
        written = {key for entry in self.distinct_entries for key in entry.names}
        return written <= {entry.arguments[0] for entry in self.distinct_entries if entry.kind == "name"}

    @cached_property
    def covariate_sizes(self) -> dict[str, int]:
        """For each parameter inside a function, about the largest constant that multiplies it there."""
        calls = {node for entry in self.distinct_entries for node in entry.nodes() if node.kind in ("exp", "expit")}
        sizes: dict[str, int] = {}
        for call in calls:
            for key, slope in call.arguments[0].gradient().items():
                sizes[key] = max(sizes.get(key, 1), int(abs(slope.constant or 1)))
        return sizes

    def length(self, chain: Chain) -> int | None:
        """How many observations of ``chain`` are seen; ``None`` for any number."""
        return min(filter(None, (chain.length, self.longest)), default=None)

    def recurrent(self, chain: Chain) -> np.ndarray | None:
        """The states whose stationary law is the start, or ``None`` when the start is a row."""
        if self.settled:
            return np.array(self.settled)
        return np.arange(chain.size) if chain.stationary else None

    def varied(self, **changes: object) -> "Design":
        """The same unknowns, seen through other sequences. What has been computed of them is kept."""
        design = object.__new__(Design)
        design.__dict__.update(self.__dict__, **changes)
        if "generic" in changes:
            design.__dict__.pop("values", None)
        return design

    @cached_property
    def with_other_zeros(self) -> "Design | None":
        """For a model of numbers with zeros: the design that counts them the other way."""
        if self.source.parameters:
            return None
        other = Design(self.source, self.known_initial, "estimated" if self.zeros == "structural" else "structural")
        return None if len(other.names) == len(self.names) else other

    def function(self, source: object) -> Expression:
        """A user's function of the parameters, in which any entry may also be named, like ``transition[0,1]``."""
        try:
            function = parse(source)
        except ModelError as error:
            raise ModelError(f"The function cannot be read: {error}") from None
        parameters = set(self.model.parameters)
        return function.substitute({key: self._entry(key) for key in function.names if key not in parameters})

    def _entry(self, key: str) -> Expression:
        for block in self.model.blocks:
            if key == block.name or key.startswith(f"{block.name}["):
                index = key[len(block.name) + 1 : -1].split(",") if key != block.name else []
                inside = [i.isdecimal() and int(i) < size for i, size in zip(index, block.shape, strict=False)]
                if len(index) == len(block.shape) and all(inside):
                    place = int(np.ravel_multi_index(tuple(map(int, index)), block.shape)) if index else 0
                    return block.expressions.get(place) or number(block.rational.ravel()[place].item())
        raise ModelError(f"{quoted(key)} is no parameter or entry of the model.{suggestion(key, self.names[:2000])}")


def entry_names(block: Block, places: np.ndarray) -> list[str]:
    """``block.entry_name`` for many places at once."""
    if not block.shape:
        return [block.name] * len(places)
    template = f"{block.name}[{','.join(['%d'] * len(block.shape))}]"
    axes = (axis.tolist() for axis in np.unravel_index(places, block.shape))
    return [template % index for index in zip(*axes, strict=True)]


def _star_names(block: Block, remainders: bool = False) -> list[str]:
    if block.kind == "covariance":
        return [key for key, _ in block.star_parameters()]
    places = np.array(block.stars, dtype=int)
    left_out = list(block.remainders.values())
    if remainders:
        left_out = [place for place in left_out if not _completes_stars(block, place)]
    return entry_names(block, places[~np.isin(places, left_out)])


def _completes_stars(block: Block, place: int) -> bool:
    """Whether the entry that completes a row does so for other entries written ``*``, and not just for names."""
    if not block.written:
        return True
    return any(key.startswith(f"{block.name}[") for key in block.expressions[place].names)
