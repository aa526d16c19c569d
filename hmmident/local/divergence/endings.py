"""Where a long sequence leaves two chains: the state of the one that emits, and the states that the other allows.

That pair is a finite Markov chain. The rate depends only on the closed class that it ends in, because two filters with
the same support stay within a constant factor of each other.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.chains import stationary_law
from hmmident.errors import ModelError
from hmmident.local.divergence.sums import Pair
from hmmident.local.likelihood.filters import Filters

MAX_SUPPORTS = 3000
_MAX_EDGES = 20_000_000
_SYNCHRONIZING_WORK = 2e10


class Ending(NamedTuple):
    chance: float
    states: np.ndarray
    """Marks states of the first chain, in one closed class, in which it is when the second allows ``support``."""
    support: np.ndarray


def synchronizes(pair: Pair, rng: np.random.Generator) -> bool:
    """Whether each closed class of the first chain has a word that leaves the second one support, whatever it had."""
    return all(_finds_word(pair, pair.first.settled(states), rng) for states in pair.first.classes())


def _finds_word(pair: Pair, law: np.ndarray, rng: np.random.Generator) -> bool:
    first, second = pair.first, pair.second
    assert second is not None
    supports = np.eye(second.size)[:, None]
    for _ in range(int(min(200 + 20 * second.size, 2 + _SYNCHRONIZING_WORK / second.size**3))):
        law = first.advanced(law, 0, seen := first.draw(law, 0, rng))[0]
        allowed = pair.followed(supports, 0, np.repeat(seen, supports.shape[2], axis=0))[0] > 0
        allowed = allowed[:, :, allowed.any(axis=(0, 1))]
        if (allowed == allowed[:, :, :1]).all():
            return True
        supports = allowed.astype(float)
    return False


def endings(pair: Pair, blind: bool) -> list[Ending]:
    """With ``blind``, the supports follow the second chain's moves alone, since the symbols change no rate."""
    from scipy.sparse.csgraph import connected_components

    size, (moves, supports) = pair.first.size, _explored(pair, blind)
    sources, targets = moves.coords
    labels = connected_components(moves.astype(bool), connection="strong")[1]
    nodes = np.unique(sources)
    closed = np.setdiff1d(labels[nodes], labels[sources[labels[sources] != labels[targets]]])
    start = np.pad(pair.first.start()[:, 0, 0], (0, len(labels) - size))
    found = []
    for label, chance in zip(closed, _absorption(moves.tocsr(), start, nodes, labels, closed), strict=True):
        members = (labels == label).reshape(-1, size)
        place = int(members.any(axis=1).argmax())
        found.append(Ending(float(chance), members[place], supports[place]))
    return found


def _explored(pair: Pair, blind: bool) -> tuple[Any, list[np.ndarray]]:
    """The chain's sparse matrix, with the node ``k * size + state`` for the k-th of the supports."""
    from scipy.sparse import coo_array

    size, second = pair.first.size, pair.second
    supports = [np.ones(1, dtype=bool) if second is None else second.start()[:, 0, 0] > 0]
    places, pending = {supports[0].tobytes(): 0}, {0: pair.first.start()[:, 0, 0] > 0}
    seen, edges, count = [pending[0].copy()], [], 0
    while pending:
        states = np.flatnonzero(pending.pop(source := min(pending)))
        for support, block in _successors(pair, states, supports[source], blind):
            rows, columns = np.nonzero(block)
            if not len(rows):
                continue
            if (target := places.setdefault(support.tobytes(), len(places))) == len(supports):
                supports.append(support)
                seen.append(np.zeros(size, dtype=bool))
            edges.append((block[rows, columns], source * size + states[rows], target * size + columns))
            count += len(rows)
            if (fresh := block.any(axis=0) & ~seen[target]).any():
                seen[target] |= fresh
                pending[target] = fresh | pending.get(target, False)
        if len(supports) > MAX_SUPPORTS or count > _MAX_EDGES:
            raise _too_many()
    chances, sources, targets = map(np.concatenate, zip(*edges, strict=True))
    return coo_array((chances, (sources, targets)), shape=(len(supports) * size,) * 2), supports


def _successors(
    pair: Pair, states: np.ndarray, support: np.ndarray, blind: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each next support, with the chances of the moves from ``states`` whose symbols lead to it."""
    first, second = pair.first, pair.second
    if blind:
        yield support if second is None else support @ (second.transition[:, 0] > 0), first.transition[states, 0]
        return
    if first.chain.has_laws:
        raise ModelError(
            "The second model may never forget its start, and its emission laws have different supports. Give length."
        )
    assert second is not None
    letters = np.arange(first.step(0).letters)
    copies = np.repeat(support[:, None, None].astype(float), len(letters), axis=2)
    known = pair.predicted(copies[:, :, :1], 0)[0][:, 0] > 0
    images, groups = np.unique((pair.followed(copies, 0, letters)[0][:, 0] * known > 0).T, axis=0, return_inverse=True)
    for group, image in enumerate(images):
        yield image, _emitting(first, states, groups.ravel() == group)


def _emitting(filters: Filters, states: np.ndarray, letters: np.ndarray) -> np.ndarray:
    emission, moves, _ = filters.step(0)
    assert emission is not None and moves is not None
    if len(moves) > 1:
        return moves[:, states, 0][letters].sum(axis=0)
    return (emission[states, 0] @ letters)[:, None] * moves[0, states, 0]


def _absorption(moves: Any, start: np.ndarray, nodes: np.ndarray, labels: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """The chance of each closed class: its share of the stationary law, if the chain starts afresh from all of them."""
    if len(closed) == 1:
        return np.ones(1)
    from scipy.sparse import coo_array

    passing = nodes[~np.isin(labels[nodes], closed)]
    if len(passing) + len(closed) > MAX_SUPPORTS:
        raise _too_many()
    places = len(passing) + np.searchsorted(closed, labels[nodes])
    places[np.isin(nodes, passing)] = np.arange(len(passing))
    lumps = coo_array((np.ones(len(nodes)), (nodes, places)), shape=(len(labels), len(passing) + len(closed)))
    afresh = np.tile(start @ lumps, (len(closed), 1))
    shares = stationary_law(np.vstack([(moves[passing] @ lumps).toarray(), afresh]))[len(passing) :]
    return shares / shares.sum()


def _too_many() -> ModelError:
    return ModelError(f"The chains' zeros make over {MAX_SUPPORTS:,} ways for a long sequence to begin. Give length.")
