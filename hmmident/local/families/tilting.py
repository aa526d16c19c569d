"""The members of a family as floating-point arrays, with their derivatives, on the Markov Bregman system."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hmmident.errors import ModelError
from hmmident.geometry import arrays, markov_system
from hmmident.geometry.perron import perron
from hmmident.local.subspaces.functions import Functions
from hmmident.local.subspaces.rows import require_room
from hmmident.local.subspaces.tangent import Point

_LONGEST_SPARSE_ROW = 8


class Tilting:
    """``exp(theta @ generators)`` times a base, made stochastic again (section 4.1, and equation (100) for an HMM)."""

    def __init__(self, base: Point, generators: Functions) -> None:
        self.base, self.layout = base, base.layout
        weights = np.asarray(generators.weights, dtype=float)
        self.generators = sparse.csr_matrix(
            (weights, generators.coordinates, generators.starts), (len(generators), self.layout.size)
        )
        self._on_steps = self.generators @ self._embedding()
        self.system = markov_system(base.system.joint, self._on_steps)

    def _embedding(self) -> Any:
        """For each coordinate, the entries of ``joint`` that it is a factor of."""
        layout, size = self.layout, self.layout.states
        if not layout.independent:
            return sparse.identity(len(layout.support), format="csr")[layout.places]
        transition, emission = layout.coordinates["transition"], layout.coordinates["emission"]
        symbol, source, target = np.nonzero((emission.T >= 0)[:, :, None] & (transition >= 0))
        rows = np.append(transition[source, target], emission[source, symbol])
        columns = np.tile((symbol * size + source) * size + target, 2)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (layout.size, layout.letters * size**2))

    def entries(self, theta: Any) -> dict[str, np.ndarray]:
        theta = self.system.parameters(theta)
        joint = self.system.member(theta)
        if not self.layout.independent:
            return {"joint": joint}
        tilt = self.layout.scatter(self.base.field, self.generators.T @ theta)["emission"]
        return {
            "transition": joint.sum(axis=0),
            "emission": arrays.softmax(arrays.log(np.asarray(self.base.system.emission)) + tilt)[0],
        }

    def _step_weights(self, entries: dict[str, np.ndarray], gradient: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The member's ``joint``, and the gradient in the logarithms of its entries."""
        parts = {name: arrays.numbers(gradient.get(name, 0 * part), "gradient") for name, part in entries.items()}
        if any(parts[name].shape[-part.ndim :] != part.shape for name, part in entries.items()):
            raise ModelError(f"The gradient needs the shapes of the entries, {self.layout.shapes}.")
        if not self.layout.independent:
            return entries["joint"], parts["joint"] * entries["joint"]
        transition, emission = entries["transition"], entries["emission"]
        centred = parts["emission"] - (parts["emission"] * emission).sum(axis=-1, keepdims=True)
        joint = emission.T[:, :, None] * transition
        return joint, joint * (parts["transition"][..., None, :, :] + centred.swapaxes(-1, -2)[..., None])

    def pull_back(self, theta: Any, gradient: dict[str, Any]) -> np.ndarray:
        joint, weights = self._step_weights(self.entries(theta), gradient)
        batch, weights = weights.shape[:-3], weights.reshape(-1, *joint.shape)
        # An entry's logarithm moves by its tilt, less the mean tilt, plus the change of the Perron vector along it.
        weights = weights - weights.sum(axis=(1, 3))[:, None, :, None] * joint
        flows = weights.sum(axis=1)
        response = perron(arrays.log(joint.sum(axis=0))).stationary_response(flows.sum(axis=1).T)
        tilts = weights + response.T[:, None, :, None] * joint
        return (self._on_steps @ tilts.reshape(len(tilts), -1).T).T.reshape((*batch, self.system.dimension))

    def jacobian(self, theta: Any) -> dict[str, np.ndarray]:
        layout, entries = self.layout, self.entries(theta)
        transition = entries["transition"] if layout.independent else entries["joint"].sum(axis=0)
        values, tilts = layout.gather(*entries.values()), self.generators.T.toarray()
        means = sparse.csr_matrix((values, (layout.row, np.arange(layout.size))), (layout.rows, layout.size)) @ tilts
        potential = perron(arrays.log(transition)).poisson(means.reshape(-1, layout.states, tilts.shape[1]).sum(axis=0))
        onward = (potential[layout.target] - (transition @ potential)[layout.source]) * layout.moves[:, None]
        slopes = layout.scatter(self.base.field, ((tilts - means[layout.row] + onward) * values[:, None]).T)
        return {name: np.moveaxis(part, 0, -1) for name, part in slopes.items()}

    @cached_property
    def _least_squares(self) -> "_LeastSquares":
        layout = self.layout
        trivial = [layout.shifts, layout.coboundaries(np.eye(layout.states, dtype=np.int8)[1:])]
        return _LeastSquares(sparse.vstack([self.generators, *map(sparse.csr_matrix, trivial)]).tocsr())

    def solve(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The theta that best explains the logarithms of these entries, and what it leaves of each."""
        solution, residuals = self._least_squares.solve(np.log(entries) - np.log(self.base.entries))
        return solution[: self.system.dimension], residuals


class _LeastSquares:
    """Combinations of sparse rows. The few long rows would fill a sparse factorization, so they are kept dense."""

    def __init__(self, rows: Any) -> None:
        from scipy.sparse.linalg import splu

        self.norms = np.maximum(np.sqrt(np.asarray(rows.multiply(rows).sum(axis=1)).ravel()), 1e-300)
        self.rows = sparse.diags(1 / self.norms) @ rows
        self.long = np.diff(rows.indptr) > _LONGEST_SPARSE_ROW
        require_room(int(self.long.sum()), rows.shape[1])
        self.short, self.dense = self.rows[~self.long], self.rows[self.long].T.toarray()
        # The small ridge keeps dependent generators solvable; refinement removes its bias.
        ridge = -1e-14 * sparse.identity(self.short.shape[0])
        square = sparse.bmat([[sparse.identity(rows.shape[1]), self.short.T], [self.short, ridge]], format="csc")
        self.factors = splu(square, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=1e-6)
        self.inverse = np.linalg.pinv(self._split(self.dense)[0], rcond=1e-12)

    def _split(self, columns: np.ndarray) -> list[np.ndarray]:
        """What the short rows leave of some columns, and their coefficients."""
        padded = np.concatenate([columns, np.zeros((self.short.shape[0], *columns.shape[1:]))])
        return np.split(self.factors.solve(padded), [len(columns)])

    def solve(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        solution = np.zeros(len(self.norms))
        for _ in range(4):
            residuals = target - self.rows.T @ solution
            solution[self.long] += (step := self.inverse @ self._split(residuals)[0])
            solution[~self.long] += self._split(residuals - self.dense @ step)[1]
        return solution / self.norms, target - self.rows.T @ solution
