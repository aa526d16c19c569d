"""Models as objects of hmmlearn and networkx."""

from typing import Any

import numpy as np

from hmmident.errors import ModelError
from hmmident.io import convert
from hmmident.models import IndexedHMM
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain
from hmmident.models.laws import Law, whole_number
from hmmident.results import listing


def _one_chain(model: Any, target: str) -> Chain:
    if not isinstance(model := convert(model), Chain):
        raise ModelError(f"{target} takes one chain, not cohorts. Give one of model.cohorts.")
    return model


def to_hmmlearn(model: Any) -> Any:
    """An hmmlearn estimator of the same process, ready to score, decode or go on fitting. Symbols become positions.

    Y-indexed matrices become a chain on pairs (state, symbol). Ties between parameters are not carried over.

    >>> import hmmident as hi
    >>> to_hmmlearn(hi.HMM([[0.9, 0.1], [0.4, 0.6]], [[1, 0], [0.5, 0.5]])).startprob_.tolist()
    [0.8, 0.2]
    """
    chain: Any = _one_chain(model, "hmmlearn").require_values("hmmlearn")
    if chain.time_varying or chain.continuous_time:
        raise ModelError(f"hmmlearn has no models with {'steps' if chain.time_varying else 'rates'}.")
    try:
        from hmmlearn import hmm
    except ImportError:
        raise ModelError("to_hmmlearn needs hmmlearn: pip install hmmlearn") from None
    chain = chain.function_form() if isinstance(chain, IndexedHMM) else chain
    if chain.has_laws:
        name, options, arrays = _emissions(chain.emission)
    else:
        name, options, arrays = "CategoricalHMM", {}, {"emissionprob_": chain.emission}
    estimator = getattr(hmm, name)(n_components=chain.size, init_params="", **options)
    estimator.n_features = np.shape(next(iter(arrays.values())))[-1]
    for key, values in (arrays | {"startprob_": chain.initial, "transmat_": chain.transition}).items():
        setattr(estimator, key, np.array(values, dtype=float))
    return estimator


def _leaves(law: Law) -> list[Law]:
    return [leaf for part in law.parts for leaf in _leaves(part)] if law.family == "independent" else [law]


def _is_zero(law: Law) -> bool:
    """Whether the law is the point mass at 0, as which a Poisson rate of 0 is held."""
    return law.family == "categorical" and not law.floats("probabilities")[1:].any()


def _emissions(laws: tuple[Law, ...]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The estimator's class, its arguments and its arrays, of which the first has a column for each feature."""
    leaves = [_leaves(law) for law in laws]
    families = {leaf.family for row in leaves for leaf in row}
    single = [row[0] for row in leaves if len(row) == 1]
    if "poisson" in families and all(leaf.family == "poisson" or _is_zero(leaf) for row in leaves for leaf in row):
        rates = [[0.0 if _is_zero(leaf) else leaf.floats("rate") for leaf in row] for row in leaves]
        return "PoissonHMM", {}, {"lambdas_": rates}
    if single and families == {"categorical"}:
        rows = [law.floats("probabilities") for law in single]
        return "CategoricalHMM", {}, {"emissionprob_": [np.pad(p, (0, max(map(len, rows)) - len(p))) for p in rows]}
    if single and families == {"bernoulli"}:
        return "CategoricalHMM", {}, {"emissionprob_": [[1 - law.floats("p"), law.floats("p")] for law in single]}
    if families == {"binomial"} and len({law.trials for law in single}) == 1:
        rows = [np.array([law.floats("p"), 1 - law.floats("p")]) for law in single]
        return "MultinomialHMM", {"n_trials": single[0].trials}, {"emissionprob_": rows}
    if "mixture" not in families:
        kind, means, covariances = _normals(list(laws))
        return "GaussianHMM", {"covariance_type": kind}, {"means_": means, "covars_": covariances}
    if {(law.family, len(law.parts)) for law in laws} != {("mixture", size := len(laws[0].parts))}:
        raise ModelError("hmmlearn's GMMHMM needs a mixture with the same number of components in every state.")
    kind, *parts = _normals([part for law in laws for part in law.parts])
    means, covariances = (part.reshape(len(laws), size, *part.shape[1:]) for part in parts)
    arrays = {"means_": means, "covars_": covariances, "weights_": [law.floats("weights") for law in laws]}
    return "GMMHMM", {"covariance_type": kind, "n_mix": size}, arrays


def _normals(laws: list[Law]) -> tuple[str, np.ndarray, np.ndarray]:
    from scipy.linalg import block_diag

    leaves = [_leaves(law) for law in laws]
    families = {leaf.family for row in leaves for leaf in row}
    if not families <= {"normal", "multivariate_normal"}:
        raise ModelError(f"hmmlearn has no model for these emission laws: {listing(sorted(families))}.")
    means = np.array([np.hstack([leaf.floats("mean") for leaf in row]) for row in leaves])
    blocks = [[x.floats("sd") ** 2 if x.family == "normal" else x.floats("covariance") for x in row] for row in leaves]
    if families == {"normal"}:
        return "diag", means, np.array(blocks)
    return "full", means, np.array([block_diag(*row) for row in blocks])


def nonzero_entries(block: Block) -> dict[tuple[int, ...], Any]:
    """By index: each number that is not zero, and the text of each entry that has parameters."""
    places = np.flatnonzero(block.support)
    numbers = block.numbers.ravel()[places].tolist()
    stars, written = set(block.stars), block.written
    entries = (
        "*" if p in stars else str(written[p]) if p in written else x
        for p, x in zip(places.tolist(), numbers, strict=True)
    )
    return dict(zip(map(tuple, np.argwhere(block.support).tolist()), entries, strict=True))


def to_networkx(model: Any, *, step: int = 0) -> Any:
    """The state graph: a ``DiGraph``, or for Y-indexed matrices a ``MultiDiGraph`` whose keys are the symbols.

    Nodes have ``initial`` (unless the start is stationary) and ``emission``. Edges have ``probability`` or ``rate`` as
    the model holds it, and where that is a number, ``weight`` as a float. ``step`` picks one of a time-varying model.

    >>> import hmmident as hi
    >>> graph = to_networkx(hi.HMM([[0.9, 0.1], [1, 0]], [[1, 0], [0, 1]], states=["up", "down"]))
    >>> graph.edges["up", "down"]
    {'probability': Fraction(1, 10), 'weight': 0.1}
    """
    import networkx as nx

    chain = _one_chain(model, "A graph").at()
    now = chain.steps[whole_number("step", step, 0, len(chain.steps) - 1)]
    states, symbols = chain.state_labels, chain.symbol_labels
    graph = nx.MultiDiGraph() if now.joint else nx.DiGraph()
    graph.add_nodes_from(states)
    if chain.initial_block:
        start = nonzero_entries(chain.initial_block)
        nx.set_node_attributes(graph, {state: start.get((k,), 0) for k, state in enumerate(states)}, "initial")
    for state, law in zip(states, now.laws, strict=False):
        graph.nodes[state]["emission"] = law.to_dict()
    for (state, symbol), entry in nonzero_entries(now.emission).items() if now.emission else ():
        graph.nodes[states[state]].setdefault("emission", {})[symbols[symbol]] = entry
    block = now.joint or now.transition
    moves = nonzero_entries(block) if block else {(k, k): 1 for k in range(chain.size)}
    for (*symbol_index, source, target), entry in moves.items():
        if source != target or not chain.continuous_time:
            data = {"rate" if chain.continuous_time else "probability": entry}
            data |= {} if isinstance(entry, str) else {"weight": float(entry)}
            graph.add_edge(states[source], states[target], *(symbols[k] for k in symbol_index), **data)
    return graph
