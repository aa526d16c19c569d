"""Rate distortion against cvxpy with Clarabel and against QICS, both sides to 1e-8; and the two large jobs."""

from functools import partial

import numpy as np

from benchmarks.timing import cpu_time, faster, under
from hmmident import em

GAP = 1e-8


def gaussian(letters):
    grid = np.linspace(-4, 4, letters)
    density = np.exp(-(grid**2) / 2)
    return density[None] / density.sum(), (grid[:, None] - grid)[None] ** 2, np.array([0.25])


def random_classical(letters, measures=1, sides=1):
    """Each limit is halfway between the least distortion and that of the best constant output."""
    rng = np.random.default_rng(0)
    joint = rng.dirichlet(np.ones(sides * letters)).reshape(sides, letters)
    costs = rng.random((measures, letters, letters))
    return joint, costs, (costs.min(2) @ joint.sum(0) + (joint @ costs).min(2).sum(1)) / 2


def random_quantum(dimension, kind):
    """A Wishart state, with a limit halfway along its curve."""
    rng = np.random.default_rng(0)
    root = rng.normal(size=(dimension, dimension, 2)) @ [1, 1j]
    state = root @ root.conj().T / np.vdot(root, root).real
    if kind == "fidelity":
        values, vectors = np.linalg.eigh(state)
        pure = ((vectors * np.sqrt(values)) @ vectors.conj().T).ravel()
        distortion = np.eye(len(pure)) - np.outer(pure, pure.conj())
    else:
        entries = rng.normal(size=(dimension**2, dimension**2, 2)) @ [1, 1j]
        distortion = (entries + entries.conj().T) / (2 * dimension)
    return state, distortion, em.quantum_rate_distortion_curve(state, distortion, 2, gap=1e-3).limits.mean()


def clarabel(joint, costs, limits):
    import cvxpy as cp

    information, spent, constraints = 0, [0] * len(limits), []
    for row in joint:
        pairs, output = cp.Variable(costs.shape[1:]), cp.Variable((1, costs.shape[2]))
        constraints += [cp.sum(pairs, axis=1) == row, output[0] == cp.sum(pairs, axis=0)]
        information += cp.sum(cp.rel_entr(pairs, row[:, None] / row.sum() @ output))
        spent = [total + cp.sum(cp.multiply(cost, pairs)) for total, cost in zip(spent, costs, strict=True)]
    problem = cp.Problem(cp.Minimize(information), [*constraints, cp.hstack(spent) <= limits])
    problem.solve(cp.CLARABEL, tol_gap_abs=GAP, tol_gap_rel=GAP, tol_feas=GAP)
    return problem.solution.opt_val  # problem.value is infinite when an entry is rounded below zero


def qics_rate(state, distortion, limit):
    import qics
    from qics.quantum import entropy, p_tr
    from qics.vectorize import lin_to_mat, mat_to_vec

    sizes = len(state), len(distortion) // len(state)
    trace = lin_to_mat(lambda x: p_tr(x, sizes, 1), (len(distortion), len(state)), iscomplex=True)
    zeros = np.zeros((len(trace), 1))
    equations = np.block([[zeros, trace, zeros], [0, mat_to_vec(distortion.astype(complex)).T, 1]])
    values = np.vstack([mat_to_vec(state.astype(complex), compact=True), [[limit]]])
    cones = [qics.cones.QuantCondEntr(sizes, 0, iscomplex=True), qics.cones.NonNegOrthant(1)]
    model = qics.Model(np.eye(equations.shape[1], 1), equations, values, cones=cones, offset=entropy(state))
    return qics.Solver(model, verbose=0, tol_gap=GAP, tol_feas=GAP).solve()["p_obj"]


def compared(job, ours, peer_name, peer, problem, target):
    answers = []
    peer_time = cpu_time(lambda: answers.append(peer(*problem)))
    found = ours(*problem, gap=GAP)
    error = abs(found.rate - answers[0])
    assert found.converged and error < 1e-3, (job, found.rate, answers[0])
    peer_name += f" (stops {error:.0e} from the rate)" if error > 1e-6 else ""
    return faster(job, cpu_time(lambda: ours(*problem, gap=GAP)), peer_name, peer_time, target)


def rows():
    clarabel(*gaussian(4))  # imports and compilation are not timed
    qics_rate(*random_quantum(2, "random"))
    classical = partial(compared, ours=em.conditional_rate_distortion, peer_name="cvxpy with Clarabel", peer=clarabel)
    for letters, target in (16, 2), (256, 100):
        yield classical(f"Discretized Gaussian, {letters} letters", problem=gaussian(letters), target=target)
        yield classical(f"Random distortions, {letters} letters", problem=random_classical(letters), target=target)
    yield classical("Two limits, 64 letters", problem=random_classical(64, measures=2), target=30)
    yield classical("Side information of 4 values, 64 letters", problem=random_classical(64, sides=4), target=30)
    for kind in "fidelity", "random Hermitian":
        job = f"Quantum, dimension 8, {kind}"
        yield compared(job, em.quantum_rate_distortion, "QICS", qics_rate, random_quantum(8, kind), 100)
    setup = "import numpy as np; from hmmident import em; from benchmarks.bench_rate_distortion import *\n"
    for name, problem in ("Discretized Gaussian", "gaussian"), ("Random distortions", "random_classical"):
        yield under(
            f"{name}, 4,096 letters", f"{setup}assert em.conditional_rate_distortion(*{problem}(4096)).converged", 1000
        )
    call = "em.quantum_rate_distortion(np.diag(np.random.default_rng(0).dirichlet(np.ones(128))), 'fidelity', 0.3)"
    yield under("Quantum fidelity, dimension 128", f"{setup}assert {call}.converged", 1000)
