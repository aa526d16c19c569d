"""The rank as a function of how many observations each sequence has."""

import numpy as np

from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.exact import by_words
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.floating import by_singular_values
from hmmident.local.identifiability.visible import check_size
from hmmident.models.chain import MAX_LENGTH
from hmmident.models.laws import whole_number

MAX_LISTED = 100_000


class _Ranks:
    """Ranks at lengths, each found once.

    The numbers of a floating model are taken as stored, where those have the rank that was found for it.
    """

    def __init__(self, design: Design, finding: Finding, rng: np.random.Generator) -> None:
        check_size(design, kind="ranks by length")
        self._design, self._rng = design, rng
        self._known: dict[int, int | None] = {}
        self._stored = design.source.exact or by_words(design, rng).rank == finding.rank

    def __call__(self, length: int) -> int | None:
        if length not in self._known:
            design = self._design.varied(longest=length)
            finding = by_words(design, self._rng)
            if not self._stored:
                finding = by_singular_values(design, finding.most)
            self._known[length] = finding.rank
        return self._known[length]


def _enough(design: Design) -> int:
    """A length at which the rank has stopped growing."""
    chains = design.source.cohorts
    return max(
        chain.length if chain.time_varying else min(chain.length or MAX_LENGTH, 2 * chain.size - 1) for chain in chains
    )  # type: ignore[type-var, return-value]


def _fewest(design: Design, rank: int) -> int:
    """A length below which there are too few words for ``rank``."""
    chains = design.source.cohorts
    if design.known_initial or any(chain.has_laws or chain.continuous_time for chain in chains):
        return 1
    letters = [len(chain.symbol_labels) for chain in chains]
    return next((n for n in range(1, 64) if sum(size**n - 1 for size in letters) >= rank), 1)


def shortest_length(design: Design, finding: Finding, rng: np.random.Generator) -> int | None:
    if not finding.rank:
        return finding.rank
    rank_at, high = _Ranks(design, finding, rng), _enough(design)
    low, stride = min(_fewest(design, finding.rank), high), 1
    while low < high:
        # Short words are cheap and usually enough, so climb from below before halving.
        length = min(low + stride - 1, (low + high) // 2)
        if (rank := rank_at(length)) is None:
            return None
        low, high, stride = (low, length, stride) if rank >= finding.rank else (length + 1, high, 2 * stride)
    return low


def ranks_by_length(
    design: Design, finding: Finding, shortest: int | None, longest: int | None, rng: np.random.Generator
) -> tuple[int | None, ...]:
    if longest is None:
        available = max(chain.length or MAX_LENGTH for chain in design.source.cohorts)
        longest = _enough(design) if shortest is None else min(shortest + 1, available)
    longest = whole_number("longest", longest, 1, MAX_LISTED)
    rank_at, settled = _Ranks(design, finding, rng), _enough(design) if shortest is None else shortest
    return tuple(rank_at(length) if length < settled else finding.rank for length in range(1, longest + 1))
