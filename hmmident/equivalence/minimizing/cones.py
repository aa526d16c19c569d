"""Which vectors of a list are non-negative combinations of the others."""

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import RR
from hmmident.algebra.linear import solve
from hmmident.algebra.rational import RationalArray


def extreme_rays(field: Field, relations: Array) -> tuple[np.ndarray, Array]:
    """From a basis of the linear relations between vectors v: indices ``kept``, and ``shares >= 0`` such that
    ``v == shares @ v[kept]``. Later vectors are given up first."""
    size = relations.shape[1]
    shares, kept = field.eye(size), np.ones(size, dtype=bool)
    candidates = np.flatnonzero(field.nonzero(relations).any(axis=0))[::-1].tolist()
    while len(relations):
        found = _plain_relation(field, relations) or _programmed_relation(field, relations, candidates)
        if found is None:
            break
        index, relation = found
        users = np.flatnonzero(field.nonzero(shares[:, index]))
        shares[users] = shares[users] - shares[users, index][:, None] * relation
        involved = np.flatnonzero(field.nonzero(relations[:, index]))
        relations = relations.copy()
        relations[involved] = relations[involved] - relations[involved, index][:, None] * relation
        relations, kept[index] = relations[field.nonzero(relations).any(axis=1)], False
    return np.flatnonzero(kept), shares[:, kept]


def _signs(field: Field, values: Array) -> np.ndarray:
    return np.sign(values.numerators if isinstance(values, RationalArray) else values * field.nonzero(values)).astype(
        int
    )


def _scaled(field: Field, relation: Array, index: int) -> tuple[int, Array]:
    relation = relation * field.nonzero(relation)
    return index, relation / relation[index]


def _plain_relation(field: Field, relations: Array) -> tuple[int, Array] | None:
    """One of the relations themselves, if a single vector stands alone on one side of it."""
    signs = _signs(field, relations)
    alone = [(signs == sign) & ((signs == sign).sum(axis=1, keepdims=True) == 1) for sign in (1, -1)]
    rows, indices = np.nonzero(alone[0] | alone[1])
    return _scaled(field, relations[int(rows[indices.argmax()])], int(indices.max())) if len(rows) else None


def _programmed_relation(field: Field, relations: Array, candidates: list[int]) -> tuple[int, Array] | None:
    """Such a relation among all combinations: linear programming finds its zeros, and the field works it out."""
    if len(relations) == 1:
        return None
    from scipy.optimize import linprog

    columns = RR.array(relations).T
    columns = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300) * field.nonzero(relations).T
    slack = getattr(field, "tolerance", 0.0)
    while candidates:
        index = candidates.pop(0)
        others = np.delete(columns, index, axis=0)
        limits = {"A_ub": others, "b_ub": np.full(len(others), slack), "A_eq": columns[index][None], "b_eq": [1]}
        found = linprog(np.zeros(len(relations)), **limits, bounds=(None, None), method="highs-ds")
        if found.status != 0:
            continue
        weights = found.x
        if field.exact:
            fixed = np.union1d(np.flatnonzero(np.abs(columns @ weights) < 1e-9), [index])
            weights = solve(field, relations[:, fixed].T, field.array(fixed == index))
        if weights is not None and (_signs(field, relation := weights @ relations) > 0).sum() == 1:
            return _scaled(field, relation, index)
    return None
