"""A Gaussian HMM with two states: how long must sequences be, and where does identifiability fail?"""

import hmmident as hi

TRANSITION = [["1-a", "a"], ["b", "1-b"]]
LAWS = [{"family": "normal", "mean": f"mean{k}", "sd": f"sd{k}"} for k in (0, 1)]

# All six parameters can be learnt, locally, from sequences of two observations.
model = hi.HMM(TRANSITION, LAWS)
analysis = hi.identifiability(model)
print(analysis)
assert (analysis.rank, analysis.shortest_length) == (6, 2)

# One observation for each subject is a mixture: of the chain, only a stationary probability shows.
snapshot = hi.combinations(hi.HMM(TRANSITION, LAWS, length=1))
print(snapshot)
assert list(map(str, snapshot.combined)) == ["b/(a + b)"]

# Equal means do no harm, nor does a chain without memory. The rank drops only when the two laws are the same.
locus = hi.singular_locus(model)
print(locus)
assert [set(map(str, case)) for case in locus.cases] == [{"mean0 - mean1", "sd0 - sd1"}]
assert hi.identifiability(model.with_values({"mean0": 0, "mean1": 0, "sd0": 1, "sd1": 2, "a": 0.3, "b": 0.7})).rank == 6

# Every fit has a twin with the labels swapped, unless the means are ordered by the parametrization.
print(hi.symmetries(model))
ordered = hi.HMM(TRANSITION, [LAWS[0], LAWS[1] | {"mean": "mean0 + exp(gap)"}])
assert (hi.symmetries(model).solutions, hi.symmetries(ordered).solutions) == (2, 1)
