"""Results and comparisons as a notebook shows them."""

import json
import sys

import numpy as np
import pytest
from helpers import ROOT
from pytest import approx

import rltorch

KEYS = {"env": "cliff_walking", "episodes": 12, "seeds": 3, "log_points": 3}


@pytest.fixture(scope="module")
def sarsa():
    return rltorch.train("lr.alpha=[0.1,0.5]", algo="sarsa", label="<b>$a", **KEYS)


def test_a_frame_has_each_seeds_curves(sarsa):
    frame = sarsa.frame()
    assert list(frame) == ["label", "lr.alpha", "metric", "seed", "axis", "x", "value"]
    rows = frame[(frame.metric == "online_return") & (frame["lr.alpha"] == 0.5)]
    assert np.array_equal(rows.pivot(index="seed", columns="x", values="value"), sarsa.episode_return[1])
    assert len(rltorch.compare(sarsa).frame()) == len(frame)


def test_a_plot_takes_a_metric_smoothing_and_limits(sarsa):
    (ax,) = sarsa.plot("online_return", smooth=3, ylim=(-500, 0)).axes
    means = sarsa.episode_return[0].mean(0).tolist()
    assert ax.lines[0].get_ydata() == approx([np.mean(means[max(k - 1, 0) : k + 2]) for k in range(12)])
    assert ax.get_ylim() == (-500, 0)
    assert sarsa.plot().axes[0].lines[-1].get_ydata() == [-13, -13]
    with pytest.raises(rltorch.UserError, match="no curve of speed"):
        sarsa.plot("speed")


def test_an_algorithm_keeps_its_colour(sarsa):
    q_learning = rltorch.train(**KEYS)
    alone = [result.plot().axes[0].lines[0].get_color() for result in (sarsa, q_learning)]
    together = [line.get_color() for line in rltorch.compare(sarsa, q_learning).plot().axes[0].lines]
    assert together == [alone[0], alone[0], alone[1]]
    assert alone[0] != alone[1]


def test_the_table_and_the_figure_show_inline(sarsa):
    for shown in (sarsa, rltorch.compare(sarsa)):
        page = shown._repr_html_()
        assert "<td>&lt;b&gt;$a lr.alpha=0.5</td>" in page
        assert "<b>" not in page
        assert "data:image/png;base64,iVBOR" in page


def test_a_solver_shows_its_map():
    solved = rltorch.train(algo="value_iteration", env="frozen_lake")
    assert solved.plot().axes[0].images
    assert solved.frame().empty


def test_a_notebook_gets_a_progress_bar(monkeypatch, capsys):
    rltorch.train(progress=True, **KEYS)
    assert "%" not in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    rltorch.train(progress=True, **KEYS)
    assert "0%" in capsys.readouterr().err


def test_the_tour_runs():
    cells = json.loads((ROOT / "docs/tour.ipynb").read_text("utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    names = {}
    for cell in code:
        assert cell["outputs"] == []
        exec("".join(cell["source"]), names)
    assert names["comparison"].winners
