"""Print the benchmark table: ``python -m benchmarks [suite ...]``. A suite is a ``bench_*.py`` with ``rows()``."""

import os
import sys
from importlib import import_module
from pathlib import Path

# Idle BLAS threads spin, which would count as CPU time on both sides.
for variable in (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
):
    os.environ[variable] = "1"

suites = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for suite in sys.argv[1:] or suites:
    print(f"\n### {suite}\n\n| Job | hmmident | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    for *cells, met in import_module(f"benchmarks.bench_{suite}").rows():
        print("|", " | ".join([*cells, "yes" if met else "**no**"]), "|", flush=True)
