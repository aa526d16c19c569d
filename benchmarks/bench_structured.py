"""Structured models: rank and estimable combinations, against a bare rank and against SymPy's Jacobian method."""

from itertools import product

import sympy

import hmmident as hi
from benchmarks.timing import cpu_time, faster, within


def analyse(build):
    """Build the model, and find its rank and a complete set of combinations."""
    analysis = hi.identifiability(build(), rng=0)
    assert analysis.combinations.complete
    return analysis.rank


def jacobian_method(occasions):
    """The usual symbolic method on Cormack-Jolly-Seber: the null space of the Jacobian of the capture histories.

    It stops at the directions. Combinations would need a system of partial differential equations solved as well.
    """
    phi, p = sympy.symbols(f"phi0:{occasions}"), sympy.symbols(f"p0:{occasions + 1}")
    histories = []
    for release in range(1, occasions):
        for seen in product((0, 1), repeat=occasions - release):
            alive, dead = sympy.Integer(1), 0
            for t, caught in enumerate(seen, release):
                dead = 0 if caught else dead + alive * (1 - phi[t])
                alive *= phi[t] * (p[t + 1] if caught else 1 - p[t + 1])
            histories.append(alive + dead)
    jacobian = sympy.Matrix(histories).jacobian([*phi[1:], *p[2:]])
    return jacobian.cols - jacobian.to_DM().nullspace().shape[0]


def rows():
    analyse(lambda: hi.builders.cormack_jolly_seber(3))
    for job, build in {
        "Cormack-Jolly-Seber, 30 occasions": lambda: hi.builders.cormack_jolly_seber(30),
        "Multi-state, 4 sites, 10 occasions": lambda: hi.builders.multistate(4, 10),
    }.items():
        yield within(f"{job}: rank and combinations", cpu_time(lambda build=build: analyse(build), budget=3), 10)
    short, long = (cpu_time(lambda n=n: analyse(lambda: hi.builders.cormack_jolly_seber(n))) for n in (30, 60))
    yield within("Cormack-Jolly-Seber, 60 occasions: rank and combinations", long, 16, "30 occasions", short)
    for occasions in (4, 5):
        ranks = set()
        ours = cpu_time(lambda n=occasions, r=ranks: r.add(analyse(lambda: hi.builders.cormack_jolly_seber(n))))
        peer = cpu_time(lambda n=occasions, r=ranks: r.add(jacobian_method(n)), repeats=1)
        assert ranks == {2 * occasions - 3}
        yield faster(f"Cormack-Jolly-Seber, {occasions} occasions", ours, "SymPy's Jacobian and null space", peer, 1)
