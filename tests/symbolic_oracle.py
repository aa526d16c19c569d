"""Word probabilities of a parametrized model in SymPy, by plain matrix products, and their Jacobian at a point."""

from itertools import count, product

import mpmath
import numpy as np
import sympy

DIGITS = mpmath.mp.clone()
DIGITS.dps = 150
OPERATIONS = {
    sympy.Add: lambda *terms: DIGITS.fsum(terms),
    sympy.Mul: lambda *factors: DIGITS.fprod(factors),
    sympy.Pow: DIGITS.power,
    sympy.exp: DIGITS.exp,
    sympy.log: DIGITS.log,
}


def matrix(block):
    numbers = map(sympy.Rational, block.rational.ravel().tolist())
    entries = [block.expressions[k].to_sympy() if k in block.expressions else x for k, x in enumerate(numbers)]
    return sympy.Matrix(len(entries) // block.shape[-1], block.shape[-1], entries)


def moments(law, count):
    """The first moments of a normal or Poisson law, factorial ones for the second: they stand in for its letters."""
    values = {key: block.expressions[0].to_sympy() for key, block in law.parameters.items()}
    if law.family == "poisson":
        return [values["rate"] ** k for k in range(count)]
    found = [1, values["mean"]]
    for k in range(2, count):
        found.append(values["mean"] * found[-1] + (k - 1) * values["sd"] ** 2 * found[-2])
    return found


def words(model, longest, letters=4):
    """The probabilities of all words of up to ``longest`` letters, unexpanded."""
    found = []
    for chain in model.cohorts:
        stay = sympy.eye(chain.size)
        moves = [matrix(step.transition) if step.transition else stay for step in chain.steps]
        moves = [stay + moves[0]] if chain.continuous_time else moves
        if chain.stationary:
            weights = sympy.Matrix([[(stay - moves[0]).minor(k, k) for k in range(chain.size)]])
        rows = [np.array(weights / sum(weights) if chain.stationary else matrix(chain.initial_block))[0]]
        for time in range(min(longest, chain.length or longest)):
            step, move = chain.step(time), np.array(moves[time - 1 if chain.time_varying else 0])
            emission = np.array([moments(law, letters) for law in step.laws] if step.laws else matrix(step.emission))
            rows = [row @ move for row in rows] if time else rows
            rows = [row * column for row, column in product(rows, emission.T)]
            found += [row.sum() for row in rows]
    return found


def random_point(names, rng):
    return {sympy.Symbol(str(key)): sympy.Rational(int(rng.integers(1, 10**4)), 40_009) for key in names}


def evaluate(functions, point):
    """The functions' values in 150 digits, as an array."""
    known = {key: DIGITS.mpf(value.p) / value.q if hasattr(value, "q") else value for key, value in point.items()}

    def value(node):
        if node not in known:
            parts = [value(part) for part in node.args] if not node.is_Rational else [node.p, node.q]
            known[node] = DIGITS.fdiv(*parts) if node.is_Rational else OPERATIONS[node.func](*parts)
        return known[node]

    return np.array([value(sympy.S(function)) for function in functions], dtype=object)


def jacobian(functions, names, point):
    """Central differences over a step of 1e-40."""
    step, point = DIGITS.mpf(10) ** -40, dict(zip(point, evaluate(point.values(), {}), strict=True))
    ends = ([evaluate(functions, point | {x: point[x] + h}) for h in (step, -step)] for x in map(sympy.Symbol, names))
    return np.column_stack([(after - before) / (2 * step) for after, before in ends])


def rank(rows):
    """The rank of a matrix of such values, by elimination with full pivoting."""
    for found in count():
        i, j = np.unravel_index(abs(rows).argmax(), rows.shape)
        if abs(rows[i, j]) < 1e-60:
            return found
        rows = rows - np.outer(rows[:, j], rows[i] / rows[i, j])
    return None


def point_on(case, names, rng):
    """A random point at which all polynomials of a case vanish."""
    unknowns = sorted(set().union(*(polynomial.free_symbols for polynomial in case)), key=str)
    solution = sympy.solve(case, unknowns, dict=True)[0]
    point = random_point(names, rng)
    return point | {key: value.xreplace(point) for key, value in solution.items()}
