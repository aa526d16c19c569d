"""What every benchmark shares: CPU time, the reference rank, peak memory and the table row."""

import random
import subprocess
import sys
import time
from functools import cache
from typing import NamedTuple


def cpu_time(job, *, budget=1.0, repeats=25):
    """The least CPU time of ``job`` over ``repeats`` runs, or over as many as start within ``budget`` seconds."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    return min(times)


@cache
def reference_rank():
    """CPU time of one python-flint rank of a 1,000 x 1,000 matrix modulo a 61-bit prime."""
    from flint import nmod_mat

    prime, rng = 2**61 - 1, random.Random(0)
    matrix = nmod_mat(1000, 1000, [rng.randrange(prime) for _ in range(10**6)], prime)
    return cpu_time(matrix.rank, budget=2.0)


def peak_megabytes(code):
    """Peak resident memory of a fresh interpreter that runs ``code`` (Linux)."""
    report = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    output = subprocess.run([sys.executable, "-c", code + report], capture_output=True, text=True, check=True).stdout
    return int(output.split()[-1]) / 1024


class Row(NamedTuple):
    """One line of the benchmark table."""

    job: str
    ours: str
    peer: str
    ratio: str
    target: str
    met: bool


def seconds(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def faster(job, ours, peer_name, peer, target):
    """A row for "at least ``target`` times faster than the peer"."""
    ratio = peer / ours
    shown = f"{ratio:,.0f}" if ratio >= 20 else f"{ratio:.1f}"
    return Row(job, seconds(ours), f"{peer_name}: {seconds(peer)}", f"{shown}x faster", f"{target:,}x", ratio >= target)


def within(job, ours, target, peer_name="reference rank", peer=None):
    """A row for "at most ``target`` times the peer's time"."""
    peer = reference_rank() if peer is None else peer
    ratio = ours / peer
    return Row(
        job,
        seconds(ours),
        f"{peer_name}: {seconds(peer)}",
        f"{ratio:.2f}x its time",
        f"at most {target}x",
        ratio <= target,
    )


def under(job, code, megabytes):
    """A row for "peak memory under ``megabytes``"."""
    peak = peak_megabytes(code)
    return Row(job, f"{peak:.0f} MB", "", "", f"under {megabytes:,} MB", peak < megabytes)
