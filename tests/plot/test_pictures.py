import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import hmmident as hi
from hmmident import plot
from hmmident.plot.canvas import RED

AGGREGATED = hi.HMM([[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.15, 0.25, 0.6]], [[1, 0], [1, 0], [0, 1]])


@pytest.fixture
def ax():
    return Figure().subplots()


def marked(ax):
    return sorted(text.get_text() for text in ax.texts if text.get_color() == RED)


def test_the_graph_marks_the_unidentifiable_entries(ax):
    assert plot.state_graph(hi.identifiability(AGGREGATED), ax=ax) is ax
    assert marked(ax) == ["0.1", "0.15", "0.2", "0.25", "0.3", "0.4", "stays: 0.3", "stays: 0.7"]


def test_an_estimable_entry_of_unidentifiable_parameters_is_not_marked(ax):
    laws = [{"family": "normal", "mean": "a+b", "sd": 1}, {"family": "normal", "mean": "a", "sd": 1}]
    plot.state_graph(hi.identifiability(hi.HMM([[1, 0], [0, 1]], laws, [1, 0])), ax=ax)
    assert marked(ax) == ["mean: a"]


def test_the_step_with_marks_is_drawn(ax):
    plot.state_graph(hi.identifiability(hi.builders.cormack_jolly_seber(4)), ax=ax)
    assert ax.get_title().endswith("cohort 0, step 2") and marked(ax) == ["1-phi3", "stays: phi3"]
    with pytest.raises(hi.ModelError, match="step"):
        plot.state_graph(AGGREGATED, step=1, ax=ax)


def test_a_large_model_is_a_matrix(ax):
    ring = np.roll(np.eye(20), 1, axis=1)
    plot.state_graph(hi.IndexedHMM([ring / 2, np.eye(20) / 2]), ax=ax)
    assert np.array_equal(ax.images[0].get_array()[:, :20], ring + np.eye(20))


def test_labels_are_never_typeset(tmp_path):
    model = hi.IndexedHMM([[[0, 0.5], [1, 0]], [[0.5, 0], [0, 0]]], states=[r"$\oops$", "<a>\n"], symbols=["$^$", "_"])
    plot.save(model, tmp_path / "graph.SVG")
    assert r"$\oops$" in (tmp_path / "graph.SVG").read_text()


def test_the_spectrum_sets_invisible_directions_apart(ax):
    found = hi.information(AGGREGATED)
    visible, invisible = plot.information_spectrum(found, ax=ax).lines
    assert np.array_equal(visible.get_ydata(), found.spectrum[:4]) and invisible.get_xdata().tolist() == [5, 6]


def test_envelopes_bound_the_mixture(ax):
    plot.envelopes(hi.mixtures.Mixture.gamma([0.5, 0.5, 0], 0.5, [1, 4, 2]), span=(-1, 9), ax=ax)
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert (lines["lower envelope"] <= lines["upper envelope"]).all()
    assert np.allclose(np.logaddexp(lines["lower envelope"], lines["upper envelope"]), lines["mixture"])


def test_a_curve_is_drawn_in_order_and_saved(tmp_path):
    plot.save(
        curve := hi.em.rate_distortion_curve([0.5, 0.5], 1 - np.eye(2), [0.5, 0, 0.1]), tmp_path / "a.png", dpi=20
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert plot.rate_distortion(curve, ax=Figure().subplots()).lines[0].get_xdata().tolist() == [0, 0.1, 0.5]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "old.png").write_text("old")
    for source, target, cause in [
        (3, path, "not a model"),
        (AGGREGATED, tmp_path / "a.doc", "format"),
        (AGGREGATED, tmp_path / "no" / "a.png", "folder"),
    ]:
        with pytest.raises(hi.ModelError, match=cause):
            plot.save(source, target)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(hi.ModelError, match="need matplotlib"):
        plot.save(AGGREGATED, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_parameters_show_their_values():
    model = hi.HMM([["*", "*"], ["r", "1-r"]], [[1, 0], [0, 1]], values={"transition[0,0]": 0.75, "r": 0.125})
    texts = {text.get_text() for text in hi.plot.state_graph(model).texts}
    assert {"0.25", "r=0.125"} <= texts
