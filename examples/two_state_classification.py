"""Sections 6 and 8 of Hayashi's local equivalence paper, derived with symbols in the place of numbers.

Rows are "from", so each matrix is the transpose of the paper's.
"""

import sympy

import hmmident as hi
from hmmident.local.families import closed_form_generators, example_generators, two_state_case


def classify(title, model, dimension):
    found = two_state_case(model)
    print(f"\n{title}\n{found}")
    assert found.dimension == dimension
    return found


def spanning_matrices(space):
    return [[sympy.Matrix(matrix) for matrix in direction] for direction in space.m_basis]


# Section 6.1: two symbols. The last entry of each row is what the others leave.
general = hi.IndexedHMM([[["a", "b"], ["c", "d"]], [["e", "*"], ["f", "*"]]])
spaces = hi.subspaces(general)
assert [space.dimension for space in (spaces.G, spaces.N, spaces.G1, spaces.N2, spaces.NP)] == [8, 2, 6, 2, 0]
found = classify("6.1.1: a generic point. The paper's l = 3 is a misprint for 4.", general, 4)
print("Singular where (37) holds:", found.same_future[0], "= 0")
print("and also where this does: ", sympy.factor(sympy.numer(found.same_law[0])), "= 0")
print("Closed form:", *map(closed_form_generators(general).describe, range(4)), sep="\n  ")

same_future = hi.IndexedHMM([[["a", "s-a"], ["c", "s-c"]], [["e", "1-s-e"], ["f", "1-s-f"]]])
classify("6.1.2: condition (37).", same_future, 2)
spaces = hi.subspaces(same_future)
assert spaces.N2 <= spaces.NP and spaces.NP.dimension == 4
assert all(matrix * sympy.ones(2, 1) == sympy.zeros(2, 1) for pair in spanning_matrices(spaces.NP) for matrix in pair)

same_law = hi.IndexedHMM([[["a*q", "a*(1-q)"], ["c*q", "c*(1-q)"]], [["(1-a)*q", "*"], ["(1-c)*q", "*"]]])
assert classify("Not in section 6: (37) fails, yet the point is singular.", same_law, 2).printed_dimension == 4
both = hi.IndexedHMM([[["a*q", "a*(1-q)"]] * 2, [["(1-a)*q", "(1-a)*(1-q)"]] * 2])
assert classify("Not in section 6: both at once.", both, 1).printed_dimension == 2

# Section 6.2: three symbols.
classify("6.2.1: 4 (m - 1) dimensions.", hi.IndexedHMM([[["*", "*"], ["*", "*"]]] * 3), 8)
three = [[["a", "s-a"], ["b", "s-b"]], [["c", "t-c"], ["d", "t-d"]], [["e", "*"], ["f", "*"]]]
classify("6.2.2: 2 (m - 1) dimensions.", hi.IndexedHMM(three), 4)

# Sections 8.1 and 8.2, with three symbols.
moving, forgetting = [["1-p", "p"], ["r", "1-r"]], [["1-p", "p"]] * 2
different, alike = [["u", "v", "*"], ["w", "x", "*"]], [["u", "v", "*"]] * 2
classify("8.1: 2 m dimensions.", hi.HMM(moving, different), 6)
classify("8.2, first case: m dimensions, which is 2 m - 2 only for m = 2.", hi.HMM(forgetting, different), 3)
classify("8.2, first case from another start: 2 m - 1.", hi.HMM(forgetting, different, ["q", "1-q"]), 5)
classify("8.2, second case from a start that is not stationary: 2 m - 2.", hi.HMM(moving, alike, ["q", "1-q"]), 4)
classify("8.2, second case from the stationary start: only m - 1.", hi.HMM(moving, alike), 2)
classify("8.2, third case: only m - 1.", hi.HMM(forgetting, alike), 2)

# Section 8.3: Example 2 at W = V = 1/2, with t[k] = exp(theta_k). The tilted transition matrix and its emissions:
t1, t2, t3, t4 = sympy.symbols("t1:5", positive=True)
emissions = sympy.Matrix([[t1 * t2, 1], [t1, 1]])
tilted = sympy.diag(*(emissions * sympy.ones(2, 1))) * sympy.Matrix([[t3, 1], [t4, 1]])
singular_set = sympy.factor(tilted.det() * emissions.det())
print("\n8.3: the singular set is where this vanishes:", singular_set)
assert sympy.cancel(singular_set / ((t2 - 1) * (t3 - t4))).is_positive

half = hi.HMM([["1/2", "1/2"]] * 2, [["1/2", "1/2"]] * 2)
family = hi.exponential_family(half, example_generators(half), prune=False)
points = {(0.3, 0.7, 0.4, -0.2): 4, (0.3, 0.7, 0.4, 0.4): 2, (0.3, 0, 0.4, -0.2): 1}
assert all(hi.subspaces(family.model(theta)).dimension == dimension for theta, dimension in points.items())
print("So it is theta_2 = 0 or theta_3 = theta_4, not only theta_3 = theta_4 = 0.")
