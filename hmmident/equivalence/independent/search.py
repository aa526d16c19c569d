"""States that emit alike can be mixed freely. This looks for a mixing under which no probability is negative."""

from collections.abc import Iterator

import numpy as np

from hmmident.algebra.fields import Array, Field

MAX_UNKNOWNS = 150
_STARTS = 24


def scaled_to_laws(field: Field, rows: Array, final: Array) -> Array | None:
    """A basis of the span of ``rows`` whose members all have ``row @ final == 1``, if there is one."""
    sums = rows @ final
    usable = field.nonzero(sums)
    if not usable.any():
        return None
    pivot = int((usable if field.exact else np.abs(sums)).argmax())
    law = rows[pivot] / sums[pivot]
    return rows + (1 - sums)[:, None] * law


def mixings(
    transition: np.ndarray, start: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Matrices G with unit row sums, zero between ``classes``, that bring ``G T / G`` and ``start / G`` near to or
    above zero. Each maximizes the least entry from another random start."""
    from scipy.optimize import minimize

    size = len(classes)
    rows, columns = np.nonzero((classes[:, None] == classes) & ~np.eye(size, dtype=bool))
    yield np.eye(size)
    if len(rows) > MAX_UNKNOWNS:
        return
    units = np.zeros((len(rows), size, size))
    units[np.arange(len(rows)), rows, columns], units[np.arange(len(rows)), rows, rows] = 1, -1

    def entries(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mixing = np.eye(size) + np.tensordot(point[:-1], units, 1)
        inverse = np.linalg.inv(mixing)
        return np.vstack([mixing @ transition, start]) @ inverse, inverse, mixing

    def slopes(point: np.ndarray) -> np.ndarray:
        values, inverse, _ = entries(point)
        changes = (np.pad(units @ transition, ((0, 0), (0, 1), (0, 0))) - values @ units) @ inverse
        return np.column_stack([changes.reshape(len(units), -1).T, -np.ones(values.size)])

    above = {"type": "ineq", "fun": lambda point: entries(point)[0].ravel() - point[-1], "jac": slopes}
    downhill = -np.eye(len(units) + 1)[-1]
    for attempt in range(_STARTS):
        point = np.append(rng.normal(size=len(units)) * (0, 0.3, 1, 3)[attempt and 1 + attempt % 3], 0)
        try:
            point[-1] = entries(point)[0].min()
            options = {"maxiter": 200, "ftol": 1e-14}
            point = minimize(
                downhill.dot, point, jac=lambda _: downhill, constraints=above, method="SLSQP", options=options
            ).x
            values, _, mixing = entries(point)
        except np.linalg.LinAlgError:
            continue
        if values.min() > -1e-7:
            yield mixing
