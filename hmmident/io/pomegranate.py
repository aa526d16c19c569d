"""Models of pomegranate 1.x."""

from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted
from hmmident.io import foreign
from hmmident.io.foreign import Spec, Tied
from hmmident.models import HMM

END = "end"
_RESCALED = "The ends of the pomegranate model were left out, and the rows of its edges rescaled to sum to 1."


def from_pomegranate(model: Any, *, ends: str = "keep") -> HMM:
    """The model of a ``DenseHMM``.

    Its ``ends`` multiply the likelihood. Where they are the same for all states they say nothing of the states, and
    are left out. Otherwise the model gains an absorbing state "end", which emits the symbol "end", or with emission
    laws a 1 in an added last channel. ``ends="drop"`` always leaves them out and rescales the edges.
    """
    if ends not in ("keep", "drop"):
        raise ModelError(f'ends must be "keep" or "drop", not {quoted(ends)}.')
    if (name := foreign.library_class(model, "pomegranate")) != "DenseHMM":
        raise ModelError(f"pomegranate's {name} cannot be converted: only DenseHMM, of version 1.0 or later, can.")
    edges, starts, stops = (_probabilities(model, key) for key in ("edges", "starts", "ends"))
    laws = [_law(law, f"emission[{state}]") for state, law in enumerate(model.distributions)]
    staying, tolerance = edges.sum(axis=1), 16 * np.finfo(edges.dtype).eps * np.sqrt(len(edges))
    if ends == "drop" or max(np.ptp(stops), np.ptp(staying)) <= tolerance:
        if not staying.all():
            raise ModelError(f"State {staying.argmin()} of the DenseHMM has no edges, so its ends cannot be left out.")
        changed = ends == "drop" or abs(staying[0] - 1) > tolerance
        return foreign.with_laws(edges / staying[:, None], laws, starts).noted(*[_RESCALED] * bool(changed))
    if (misses := np.abs(staying + stops - 1)).max() > tolerance:
        state = misses.argmax()
        raise ModelError(
            f"The edges and the end of state {state} of the DenseHMM sum to {staying[state] + stops[state]:.6g}, so "
            'its likelihood is not a probability. from_pomegranate(model, ends="drop") leaves the ends out.'
        )
    return _with_end_state(edges, starts, stops, laws)


def _array(owner: Any, attribute: str) -> np.ndarray:
    if (tensor := getattr(owner, attribute, None)) is None:
        raise ModelError(f"The {type(owner).__name__} has no {attribute}. Fit it, or give them.")
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.element_size() < 4 else tensor).numpy()


def _probabilities(model: Any, attribute: str) -> np.ndarray:
    if attribute != "edges" and getattr(model, attribute) is None:
        edges = _array(model, "edges")
        return np.full(len(edges), 1 / len(edges), edges.dtype)
    return np.exp(_array(model, attribute))


def _law(law: Any, name: str) -> Spec:
    match kind := foreign.library_class(law, "pomegranate", ["log_probability"]):
        case "Categorical":
            return foreign.each_channel("categorical", "probabilities", _array(law, "probs"))
        case "Bernoulli":
            return foreign.each_channel("bernoulli", "p", _array(law, "probs"))
        case "Poisson":
            return foreign.each_channel("poisson", "rate", _array(law, "lambdas"))
        case "Exponential":
            return foreign.each_channel("exponential", "rate", 1 / _array(law, "scales"))
        case "Normal" if law.covariance_type == "full":
            return foreign.full_normal(_array(law, "means"), _array(law, "covs"))
        case "Normal":
            sds = foreign.standard_deviations(_array(law, "covs"))
            spherical = law.covariance_type == "sphere" and not np.ptp(sds)
            return foreign.diagonal_normal(_array(law, "means"), sds, f"{name}.sd" * spherical)
        case "IndependentComponents":
            return foreign.channels(_law(part, f"{name}.channels[{k}]") for k, part in enumerate(law.distributions))
        case "GeneralMixtureModel":
            parts = [_law(part, f"{name}.components[{k}]") for k, part in enumerate(law.distributions)]
            return foreign.mixture(_array(law, "priors"), parts)
    raise ModelError(f"pomegranate's {kind} distribution cannot be converted: no emission family represents it.")


def _with_end_state(edges: np.ndarray, starts: np.ndarray, stops: np.ndarray, laws: list[Any]) -> HMM:
    transition = np.eye(len(edges) + 1, dtype=edges.dtype)
    transition[:-1] = np.column_stack([edges, stops])
    options: dict[str, Any] = {"states": [*range(len(edges)), END]}
    if all(law["family"] == "categorical" for law in laws):
        letters = len(laws[0]["probabilities"])
        rows = [*(np.pad(law["probabilities"], (0, 1)) for law in laws), [0] * letters + [1]]
        laws = [{"family": "categorical", "probabilities": row} for row in rows]
        options["symbols"] = [*range(letters), END]
        shown = f"the symbol {END!r}"
    else:
        # The end state must emit something in the other channels; that law is fixed, and is no unknown.
        filler = foreign.untied(laws[0])
        parts: list[Any] = [*laws, Tied(filler, filler, {})]
        laws = [foreign.channels([law, {"family": "bernoulli", "p": int(law is parts[-1])}]) for law in parts]
        shown = "a 1 in an added last channel"
    note = f"The ends of the pomegranate model are moves to the state {END!r}, which emits {shown}."
    return foreign.with_laws(transition, laws, np.pad(starts, (0, 1)), **options).noted(note)
