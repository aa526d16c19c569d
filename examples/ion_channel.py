"""An ion channel with two closed states and one open: which gating schemes can a recording tell apart?"""

import sympy

import hmmident as hi

# With all three states joined there are six rates, and a recording determines four functions of them.
triangle = hi.combinations(hi.builders.aggregated_markov("CCO"))
print(triangle)
assert (triangle.rank, triangle.complete) == (4, True)
assert sympy.Symbol("k20") + sympy.Symbol("k21") in triangle  # the reciprocal of the mean open time

# The schemes C-C-O and C-O-C have four rates each, and each is locally identifiable.
chain = hi.builders.aggregated_markov("CCO", [(0, 1), (1, 2)])
star = hi.builders.aggregated_markov("CCO", [(0, 2), (1, 2)])
assert hi.identifiability(chain).identifiable and hi.identifiability(star).identifiable

# That does not make them distinguishable: these two channels are the same process.
first = chain.at({"k01": 2, "k10": 2, "k12": 3, "k21": 5})
second = star.at({"k02": 1, "k12": 6, "k20": 3, "k21": 2})
print(hi.compare(first, second))
assert hi.compare(first, second).equivalent

# In C-O-C the closed states can swap their labels, and they cannot be told apart if they reopen equally fast.
print(hi.symmetries(star))
locus = hi.singular_locus(star)
print(locus)
assert hi.symmetries(star).solutions == 2 and list(map(str, locus.factors)) == ["k02 - k12"]
