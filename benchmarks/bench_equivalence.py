"""``compare`` and ``minimize`` on dense random models, certificates included."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import hmmident as hi
from benchmarks.timing import cpu_time, faster, under, within
from tests.planted import dense, permuted, split

PEER_SECONDS = 20
"""A peer that has not answered by then is stopped, and its ratio is a lower bound."""

EXAMPLES = Path(__file__).parent.parent / "examples"


@cache
def pair(states, symbols, equivalent):
    rng = np.random.default_rng([states, symbols])
    base = dense(rng, states, symbols)
    return base, permuted(rng, split(rng, base)) if equivalent else dense(rng, states, symbols)


def compare(first, second, equivalent):
    found = hi.compare(first, second)
    assert found.equivalent is equivalent


def compare_in_full(first, second):
    found = hi.compare(first, second)
    assert found.verify() and found.similarity is not None


def limited_time(job):
    """The CPU time of ``job`` in a forked process, and whether it finished."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (PEER_SECONDS, PEER_SECONDS))
        sender.send(cpu_time(job))

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    assert process.exitcode <= 0, "the peer failed"
    if not receiver.poll():
        return PEER_SECONDS, False
    # Under a CPU limit the clock moves in ticks of some milliseconds, so a quick job is timed again without one.
    return time if (time := receiver.recv()) > 0.2 else cpu_time(job), True


def against(job, ours, peer_name, peer, target):
    time, finished = limited_time(peer)
    return faster(job, cpu_time(ours), peer_name if finished else f"{peer_name}, stopped at", time, target)


def sage_series(model):
    import passagemath_modules  # noqa: F401
    from sage.combinat.recognizable_series import RecognizableSeriesSpace
    from sage.matrix.constructor import matrix
    from sage.modules.free_module_element import vector
    from sage.rings.rational_field import QQ

    letters = [matrix(QQ, [[QQ(x) for x in row] for row in m]) for m in model.emission.T[:, :, None] * model.transition]
    left, right = vector(QQ, [QQ(x) for x in model.initial]), vector(QQ, [1] * len(model.initial))
    space = RecognizableSeriesSpace(QQ, list(range(len(letters))))
    return lambda: space(letters, left, right)  # a new series each time: a series caches its minimization


def sofic_machine(model):
    import sofic

    joint = model.emission.T.astype(float)[:, :, None] * model.transition.astype(float)
    start, alphabet = dict(enumerate(model.initial.astype(float))), frozenset(range(len(joint)))
    machine = sofic.MealyHMM(initial_distribution=start, observation_alphabet=alphabet)
    for state in start:
        machine.graph.add_state(state)
    for (symbol, source, target), probability in np.ndenumerate(joint):
        machine.add_transition(source, target, symbol, float(probability))
    return machine


def command_time(*arguments):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    # An installed package has its bytecode, so both commands get a cache for it, whatever the environment says.
    times, command = [], [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        for _ in range(15):
            before = used()
            assert subprocess.run(command, capture_output=True, env=environment).returncode in (0, 1)
            times.append(used() - before)
    return min(times)


def cases():
    for symbols in (2, 4):
        for equivalent in (True, False):
            yield symbols, equivalent, f"{symbols} symbols, {'equivalent' if equivalent else 'different'}"


def exact_rows():
    for symbols, equivalent, case in cases():
        models = [model.exact() for model in pair(50, symbols, equivalent)]
        one, other = map(sage_series, pair(50, symbols, equivalent))
        ours, peer = lambda: compare(*models, equivalent), lambda: one() == other()  # noqa: B023
        yield against(f"Exact `compare`, 50 states, {case}", ours, "Sage `==`", peer, 100)
    for symbols in (2, 4):
        planted = pair(19, symbols, True)[1]
        model, series = planted.exact(), sage_series(planted)
        ours, peer = lambda: hi.minimize(model).realization.joint, lambda: series().minimized()  # noqa: B023
        yield against(f"Exact `minimize`, 20 states, {symbols} symbols", ours, "Sage `minimized()`", peer, 100)


def floating_rows():
    for states in (5, 100, 200):
        for symbols, equivalent, case in cases():
            models = [model.floating() for model in pair(states, symbols, equivalent)]
            one, other = map(sofic_machine, pair(states, symbols, equivalent))
            ours, peer = lambda: compare(*models, equivalent), lambda: one.is_equal_process(other)  # noqa: B023
            yield against(f"Floating `compare`, {states} states, {case}", ours, "sofic", peer, 5 if states == 5 else 50)


def large_rows():
    for symbols, equivalent, case in cases():
        models = [model.exact() for model in pair(500, symbols, equivalent)]
        yield within(f"Exact `compare`, 500 states, {case}", cpu_time(lambda: compare(*models, equivalent)), 10)  # noqa: B023
    for equivalent in (True, False):
        models = [model.exact(stationary=True) for model in pair(500, 2, equivalent)]
        job = f"Exact `compare`, 500 states, stationary starts, {'equivalent' if equivalent else 'different'}"
        yield within(job, cpu_time(lambda: compare(*models, equivalent)), 10)  # noqa: B023
    models = [model.exact() for model in pair(500, 2, True)]
    yield within(
        "The same, given starts, with `similarity` and `verify()`", cpu_time(lambda: compare_in_full(*models)), 10
    )
    code = "from benchmarks.bench_equivalence import *\ncompare(*(m.{}() for m in pair(1000, 4, True)), True)"
    for arithmetic in ("exact", "floating"):
        yield under(f"`compare`, 1,000 states, {arithmetic}", code.format(arithmetic), 1000)


def command_rows():
    numpy = command_time("-c", "import numpy")
    for name, files in [("fitted", ("weather_fit", "weather_refit")), ("named", ("gilbert_elliott", "three_levels"))]:
        ours = command_time("-m", "hmmident", "compare", *(EXAMPLES / f"{file}.json" for file in files))
        yield within(f"`hmmident compare`, two small files, {name}", ours, 2, "`import numpy`", numpy)


def rows():
    for part in (exact_rows, floating_rows, large_rows, command_rows):
        yield from part()
