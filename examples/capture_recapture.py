"""Capture-recapture: what can be learnt, how many parameters count for AIC, and a model without the redundancy."""

import sympy

import hmmident as hi

# Seven occasions, with survival and capture probabilities that change with time: 12 parameters.
model = hi.builders.cormack_jolly_seber(7)
analysis = hi.identifiability(model)
print(analysis)
assert (len(analysis.parameters), analysis.rank) == (12, 11)

# An animal that is not seen on the last occasion may have died or been missed, and nothing later tells which.
phi6, p7 = sympy.symbols("phi6 p7")
assert analysis.combinations.combined == (phi6 * p7,)
print(analysis.combinations.directions())

# Fit this model instead. It has the same processes, and a Hessian that can be inverted.
new = analysis.combinations.reparametrization()
print(new)
assert new.covers and hi.identifiability(new.model).identifiable

# So does an assumption: with a constant capture probability, the earlier occasions tell p, and so phi6.
assert hi.identifiability(hi.builders.cormack_jolly_seber(7, capture="constant")).identifiable

# With several sites, the last survival, movement and capture probabilities are confounded in the same way.
sites = hi.combinations(hi.builders.multistate(2, 4))
print(sites)
assert sites.complete and sites.fix == ("pA4", "pB4")
