"""The Bregman systems: categorical, fixed-marginal, Markov, quantum, and a user's own.

Without generators, ``theta`` has one entry for each entry of the base and is added to its logarithm.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from hmmident.errors import ModelError
from hmmident.geometry import arrays
from hmmident.geometry.arrays import log, log_mean_exp, log_normalized, log_sum, softmax
from hmmident.geometry.convex import Expansion
from hmmident.geometry.hermitian import adjoint, exp_differences, from_real, from_spectrum, gibbs, to_real
from hmmident.geometry.perron import log_row_sums, require_irreducible, tilted_perron
from hmmident.geometry.system import BregmanSystem


def _system(dimension: int, expand: Callable, guess: Callable, generators: Any) -> BregmanSystem:
    whole = BregmanSystem(dimension, expand, guess=guess)
    return whole if generators is None else whole.restrict(generators)


def _guess_weights(base: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """The tilt that turns ``base`` into ``eta``."""
    return np.where(base.ravel() > 0, np.log(eta) - np.log(base.ravel()), 0.0)


def _guess_chain(base: np.ndarray, eta: np.ndarray) -> np.ndarray:
    steps = eta.reshape(-1, *base.shape[-2:])
    return _guess_weights(base, (steps / steps.sum((0, 2))[:, None]).ravel())


def _guess_state(log_base: np.ndarray, eta: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(from_real(eta))
    return to_real(from_spectrum(np.log(np.maximum(values, arrays.EPSILON / 16)), vectors) - log_base)


def _base(base: Any, name: str, rows: tuple[int, ...] = ()) -> np.ndarray:
    """Non-negative weights, or all ones for a number of outcomes."""
    if isinstance(base, int | np.integer):
        if base < 1:
            raise ModelError(f"The {name} needs at least one outcome, not {base}.")
        return np.ones((*rows, base))
    return arrays.weights(base, name)


def categorical_system(base: Any, generators: Any = None) -> BregmanSystem:
    """Laws proportional to ``base * exp(theta @ generators)``, with the log of the sum as potential (section III-A).

    ``base`` is an array of non-negative weights of any shape, or a number of outcomes.

    >>> categorical_system(2).member([0, np.log(3)])
    array([0.25, 0.75])
    """
    base = _base(base, "base")
    expand = partial(_expand_rows, np.ones(1), log(base).reshape(1, -1), base.shape)
    return _system(base.size, expand, partial(_guess_weights, base), generators)


def conditional_system(marginal: Any, base: Any, generators: Any = None) -> BregmanSystem:
    """Channels ``[x][y]`` from a source with a fixed ``marginal`` (section III-B).

    ``base`` is a matrix of non-negative weights, or a number of outputs. The member is the channel; without
    generators the gradient is the joint law.

    >>> conditional_system([0.2, 0.8], 2).gradient([0, 0, 0, 0])
    array([0.1, 0.1, 0.4, 0.4])
    """
    marginal = arrays.law(marginal, "marginal law")
    base = _base(base, "base channel", marginal.shape)
    if base.ndim != 2 or len(base) != len(marginal) or not base.any(1).all():
        raise ModelError(f"The base channel needs {len(marginal)} rows, one an input, each with a positive entry.")
    expand = partial(_expand_rows, marginal, log(base), base.shape)
    return _system(base.size, expand, partial(_guess_weights, base), generators)


def _expand_rows(marginal: np.ndarray, log_base: np.ndarray, shape: tuple[int, ...], theta: np.ndarray) -> Expansion:
    channel, log_sums = softmax(log_base + theta.reshape(log_base.shape))
    joint = marginal[:, None] * channel

    def curvature(columns: np.ndarray) -> np.ndarray:
        tilts = columns.reshape(*channel.shape, -1)
        return (joint[:, :, None] * (tilts - channel[:, None] @ tilts)).reshape(columns.shape)

    return Expansion(float(marginal @ log_sums), joint.ravel(), curvature, channel.reshape(shape))


def markov_system(joint: Any, generators: Any = None) -> BregmanSystem:
    """Chains tilted from an irreducible ``joint[y][i][j]``, or from a matrix ``[i][j]``; rows are "from".

    The potential is the log Perron root of ``sum_y joint[y] * exp(theta @ generators)[y]``, and the member is that
    array made stochastic, with the same zeros (Hayashi, local equivalence, section 4.1). Generators have the shape
    of ``joint``, or are the flattened rows of a dense or SciPy sparse matrix. The gradient holds their stationary
    means, and the divergence is the rate of the chain of states and symbols.

    >>> chain = markov_system([[0.5, 0.5], [0.5, 0.5]], generators=[[[0, 1], [1, 0]]])
    >>> chain.member([np.log(3)])
    array([[0.25, 0.75],
           [0.75, 0.25]])
    """
    base = arrays.weights(joint, "base chain")
    if base.ndim not in (2, 3) or base.shape[-1] != base.shape[-2]:
        raise ModelError(f"The base chain must be indexed [i][j] or [y][i][j], but has shape {base.shape}.")
    logs = log(base).reshape(-1, *base.shape[-2:])
    log_steps = log_sum(logs, 0)
    require_irreducible(log_steps > -np.inf)
    parts = log_normalized(logs, 0), log_normalized(log_steps), log_row_sums(log_steps)
    return _system(base.size, partial(_expand_markov, *parts, base.shape), partial(_guess_chain, base), generators)


def _expand_markov(
    log_symbols: np.ndarray, log_chain: np.ndarray, log_sums: np.ndarray, shape: tuple[int, ...], theta: np.ndarray
) -> Expansion:
    tilt = theta.reshape(log_symbols.shape)
    step_tilt = np.where(log_chain > -np.inf, log_mean_exp(log_symbols, tilt, 0), 0.0)
    root = tilted_perron(log_chain, step_tilt + log_sums[:, None])
    member = softmax(log_symbols + tilt, 0)[0] * root.transition
    steps = root.stationary[:, None] * member

    def curvature(columns: np.ndarray) -> np.ndarray:
        """Covariances with the tilt at the same step, at later steps, and at earlier steps."""
        tilts = columns.reshape(*member.shape, -1) - steps.ravel() @ columns
        future = root.poisson(np.einsum("yij,yijk->ik", member, tilts))
        scores = tilts + (future - future[:, None])
        past = root.stationary_response(np.einsum("yij,yijk->jk", steps, scores))
        return (steps[..., None] * scores + member[..., None] * past[:, None]).reshape(columns.shape)

    return Expansion(root.log_root, steps.ravel(), curvature, member.reshape(shape))


def quantum_system(base: Any, generators: Any = None) -> BregmanSystem:
    """States proportional to ``exp(log base + theta @ generators)``, with the log trace as potential (section III-C).

    ``base`` is a positive definite matrix or a dimension; generators are Hermitian matrices. Without them,
    ``theta`` holds the real part plus the imaginary part of the matrix that is added.

    >>> quantum_system(2, [[[0, 1], [1, 0]]]).member([np.log(3) / 2]).real.round(12)
    array([[0.5 , 0.25],
           [0.25, 0.5 ]])
    """
    if isinstance(base, int | np.integer):
        base = np.diag(_base(base, "base state"))
    base = arrays.hermitian(base, "base state")
    values, vectors = np.linalg.eigh(base)
    if base.ndim != 2 or values.min() <= 0:
        raise ModelError("The base state must be one positive definite matrix. Restrict it to its support.")
    rows = None if generators is None else to_real(arrays.hermitian(generators, "generator"))
    log_base = from_spectrum(np.log(values), vectors)
    return _system(base.size, partial(_expand_quantum, log_base), partial(_guess_state, log_base), rows)


def _expand_quantum(log_base: np.ndarray, theta: np.ndarray) -> Expansion:
    spectrum = gibbs(log_base + from_real(theta))
    state, vectors = spectrum.state(), spectrum.vectors
    gradient = to_real(state)

    def curvature(columns: np.ndarray) -> np.ndarray:
        changes = exp_differences(spectrum.logs) * (adjoint(vectors) @ from_real(columns.T) @ vectors)
        return to_real(vectors @ changes @ adjoint(vectors)).T - np.outer(gradient, gradient @ columns)

    return Expansion(spectrum.log_trace, gradient, curvature, state)


def custom_system(
    potential: Callable[[np.ndarray], float],
    origin: Any,
    gradient: Callable[[np.ndarray], Any] | None = None,
    hessian: Callable[[np.ndarray], Any] | None = None,
) -> BregmanSystem:
    """The system of a smooth convex ``potential``, which returns ``inf`` or ``nan`` outside its domain.

    ``origin`` is a point of the domain. Derivatives that are left out are taken by central differences.

    >>> poisson = custom_system(lambda theta: np.exp(theta).sum(), origin=[0.0])
    >>> poisson.natural([np.e]).round(8)
    array([1.])
    """
    origin = arrays.numbers(origin, "origin").ravel()
    gradient = gradient or partial(_differences, potential)
    hessian = hessian or partial(_differences, gradient)
    system = BregmanSystem(len(origin), partial(_expand_custom, potential, gradient, hessian), origin)
    system.at(origin)
    return system


def _expand_custom(potential: Callable, gradient: Callable, hessian: Callable, theta: np.ndarray) -> Expansion:
    with np.errstate(all="ignore"):
        value = float(potential(theta))
    if not np.isfinite(value):
        return Expansion(np.inf, np.zeros_like(theta), np.zeros_like)
    slope = arrays.vector(gradient(theta), len(theta), "gradient of the potential")
    matrix = cache(lambda: np.reshape(hessian(theta), (len(theta), -1)))
    return Expansion(value, slope, lambda columns: matrix() @ columns, theta)


def _differences(function: Callable[[np.ndarray], Any], theta: np.ndarray) -> np.ndarray:
    """Fourth-order central differences, with steps that stay far inside the domain."""

    def along(step: np.ndarray) -> np.ndarray:
        for _ in range(60):
            if np.isfinite([function(theta + 256 * step), function(theta - 256 * step)]).all():
                break
            step = step / 2
        near, far = (np.subtract(function(theta + k * step), function(theta - k * step)) for k in (1, 2))
        return (8 * near - far) / (12 * step.sum())

    with np.errstate(all="ignore"):
        return np.array([along(step) for step in np.diag(1e-3 * np.maximum(1, np.abs(theta) / 16))])
