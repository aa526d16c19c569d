"""Reading files and converting estimators, against the bare parsing that each needs."""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np
import scipy.io

import hmmident as hi
from benchmarks.timing import cpu_time, within


def _cells(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def rows():
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(1000), 1000), rng.dirichlet(np.ones(4), 1000)
    model = hi.HMM(transition, emission)
    with tempfile.TemporaryDirectory() as name:
        moves, shown, saved, mat, data = (Path(name, file) for file in ("a.csv", "b.csv", "a.json", "a.mat", "y.txt"))
        np.savetxt(moves, transition, delimiter=",")
        np.savetxt(shown, emission, delimiter=",")
        ours = cpu_time(lambda: hi.io.read_matrices(moves, shown))
        yield within("CSV, 1,000 states", ours, 4, "numpy.loadtxt", cpu_time(lambda: np.loadtxt(moves, delimiter=",")))

        model.save(saved)
        ours = cpu_time(lambda: hi.load(saved))
        yield within("JSON, 1,000 states", ours, 3, "json.loads", cpu_time(lambda: json.loads(saved.read_text())))

        scipy.io.savemat(mat, {"TRANS": transition, "EMIS": emission, "prior": model.initial}, do_compression=True)
        ours = cpu_time(lambda: hi.load(mat))
        yield within("MAT, 1,000 states", ours, 4, "scipy.io.loadmat", cpu_time(lambda: scipy.io.loadmat(mat)))

        data.write_text("\n".join(map(str, rng.integers(4, size=10**6))))
        ours = cpu_time(lambda: hi.io.read_sequences(data, model))
        yield within("1,000,000 symbols, one a line", ours, 6, "csv.reader", cpu_time(lambda: _cells(data)))
