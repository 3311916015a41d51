"""What a running TensorBoard serves, with each of its loaders."""

import csv
import io
import json
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError

import pytest
from PIL import Image
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard_data_server import server_binary

import rltorch
from rltorch.report import summary, tables
from rltorch.report.stats import Interval
from rltorch.training import folder
from rltorch.training.trainer import Trainer

LAKE = "lake/tensorboard/alpha=0.5,q_learning,frozen_lake"
CLIFF = "sarsa/tensorboard/cliff_walking"
WINDY = "windy/tensorboard/q_learning,windy_gridworld"
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Page:
    def __init__(self, url):
        self.url = url

    def read(self, path, **query):
        with LOCAL.open(f"{self.url}data/{path}?{urllib.parse.urlencode(query)}", timeout=30) as response:
            return response.read()

    def get(self, path, **query):
        return json.loads(self.read(path, **query))

    def tags(self, run):
        return self.get("plugin/scalars/tags").get(run, {})

    def points(self, run, tag):
        """The wall times, steps and values."""
        points = self.get("plugin/scalars/scalars", run=run, tag=tag)
        return [[point[k] for point in points] for k in range(3)]

    def last(self, run, tag):
        return self.points(run, tag)[2][-1]

    def wait_for(self, run, steps):
        """Until the last thing that a job writes has been loaded."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with suppress(HTTPError):  # as before it has the run, or while it swaps one file for the next
                images = self.get("plugin/images/images", run=run, tag="values and policy")
                if images and images[-1]["step"] == steps:
                    return images
            time.sleep(0.1)
        pytest.fail(f"TensorBoard did not reach step {steps} of {run}")


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    rltorch.train("lr.alpha=[0.1,0.5]", env="frozen_lake", steps=20_000, seeds=100, log_points=5, out=root / "lake")
    rltorch.train(algo="sarsa", env="cliff_walking", episodes=30, seeds=4, log_points=3, out=root / "sarsa")
    rltorch.train(env="windy_gridworld", steps=8000, seeds=8, out=root / "windy")
    return root


@pytest.fixture(scope="module", params=["false", "true"], ids=["python_loader", "fast_loader"])
def page(request, logdir):
    if request.param == "true" and server_binary() is None:
        pytest.skip("this platform has no fast loader")
    options = ["--host=127.0.0.1", "--port=0", "--reload_interval=1", f"--load_fast={request.param}"]
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={logdir}", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = next(match for line in server.stderr if (match := re.search(r"http://127\.0\.0\.1:\d+/", line)))
            page = Page(found[0])
            for run, steps in {LAKE: 20_000, LAKE.replace("0.5", "0.1"): 20_000, CLIFF: 30, WINDY: 8000}.items():
                page.wait_for(run, steps)
            yield page
        finally:
            server.terminate()


def test_the_first_charts_show_the_learning_and_the_gap(page):
    assert sorted(tag for tag in page.tags(LAKE) if tag[0].isdigit()) == [
        "1_learning/frozen_lake/gap_to_optimal_return",
        "1_learning/frozen_lake/greedy_return",
    ]
    _, steps, returns = page.points(LAKE, "1_learning/frozen_lake/greedy_return")
    assert (steps, returns[0]) == ([0, 1000, 2000, 4000, 8000, 12_000, 16_000, 20_000], 0)
    gaps = page.points(LAKE, "1_learning/frozen_lake/gap_to_optimal_return")[2]
    assert gaps == approx([0.744190 - value for value in returns], abs=1e-5)
    assert page.last(LAKE, "~optimal/frozen_lake/start_value") == approx(0.542026)


def test_curves_are_those_of_the_csv_file(page, logdir):
    with open(logdir / "lake/curves.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["setting"] == "1"]
    for tag in ("online/online_return", "grade/greedy_return", "grade/q_error", "training/td_error"):
        group, name = tag.split("/")
        mine = [row for row in rows if row["metric"] == name]
        for prefix, column in {group: "mean", "~ci_low": "ci_low", "~ci_high": "ci_high"}.items():
            times, steps, values = page.points(LAKE, f"{prefix}/frozen_lake/{name}")
            assert steps == [int(row["x"]) for row in mine]
            assert values == approx([float(row[column]) for row in mine], rel=1e-6)
            assert times == sorted(times)
        assert mine[-1]["n"] == "100"


def test_the_hparams_table_leads_with_the_terminals_figures(page, logdir):
    experiment = page.get("plugin/hparams/experiment", request=json.dumps({"hparamsLimit": 1000}))
    assert {"algo", "env", "lr.alpha"} <= {column["name"] for column in experiment["hparamInfos"][:5]}
    columns = [column["name"]["tag"] for column in experiment["metricInfos"][:4]]
    assert columns == [f".rank/greedy_return{end}" for end in ("", "/95%_from", "/95%_to", "/optimal")]

    request = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 100}
    groups = page.get("plugin/hparams/session_groups", request=json.dumps(request))["sessionGroups"]
    (row,) = (group for group in groups if group["hparams"].get("lr.alpha") == 0.5)
    values = {cell["name"]["tag"]: cell["value"] for cell in row["metricValues"]}
    printed = summary.table(rltorch.load(logdir / "lake")).splitlines()[3]
    assert tables.show(Interval(*(values[column] for column in columns))) in printed
    ends = ("result/online_return", "~ci_low/result/online_return", "~ci_high/result/online_return")
    assert tables.show(Interval(*(values[tag] for tag in ends), 100)) in printed


def test_the_text_tab_ends_with_the_printed_table(page, logdir):
    texts = page.get("plugin/text/text", run=CLIFF, tag="summary")
    assert summary.table(rltorch.load(logdir / "sarsa")) in texts[-1]["text"]


def test_environments_and_axes_share_no_chart(page):
    charts = [{tag for tag in page.tags(run) if not re.search(r"rank/|result/", tag)} for run in (LAKE, CLIFF, WINDY)]
    assert sum(map(len, charts)) == len(set.union(*charts))
    assert all("/cliff_walking,by_episode/" in tag for tag in charts[1])


def test_every_band_has_its_edges_at_every_point(page):
    categories = {each["title"]: each["chart"] for each in page.get("plugin/custom_scalars/layout")["category"]}
    titles = [chart["title"] for chart in categories["windy_gridworld"]]
    assert len(set(titles)) == len(titles)
    assert titles[0] == "greedy_return and its optimum"
    bands = [chart["margin"]["series"][0] for chart in categories["windy_gridworld"] if "margin" in chart]
    assert len(bands) > 5
    for band in bands:
        line, low, high = (page.points(WINDY, band[part])[1] for part in ("value", "lower", "upper"))
        assert line == low == high


def test_pictures_follow_the_training(page):
    images = page.wait_for(LAKE, 20_000)
    assert [image["step"] for image in images] == [1000, 4000, 8000, 16_000, 20_000]
    files = [page.read("plugin/images/individualImage", **dict(urllib.parse.parse_qsl(i["query"]))) for i in images]
    assert len({Image.open(io.BytesIO(file)).tobytes() for file in files}) == len(files)


def test_an_open_page_follows_a_resume(page, logdir, request):
    out = logdir / f"resumed_{request.node.callspec.id}"
    run, tag = f"{out.name}/tensorboard/q_learning,gridworld", "online/gridworld/reward_per_step"
    rltorch.train(env="gridworld", steps=400, seeds=2, log_points=2, out=out)
    page.wait_for(run, 400)
    before = page.points(run, tag)
    rltorch.train(resume=out, steps=800)
    page.wait_for(run, 800)
    times, steps, _ = page.points(run, tag)
    assert steps == [200, 400, 800]
    assert times[:2] == before[0]
    assert page.points(run, "result/steps")[2] == [800]


@pytest.fixture
def boards(monkeypatch):
    """What the run's event files hold after each slice of training, by its tick."""
    seen, run = {}, Trainer.run

    def watched(trainer):
        for _ in run(trainer):
            yield
            seen[trainer.tick] = EventAccumulator(str(next(Path("run/tensorboard").iterdir()))).Reload()

    monkeypatch.setattr(folder, "LOG_SECONDS", 0)
    monkeypatch.setattr(Trainer, "run", watched)
    return seen


def test_a_running_job_has_its_row_text_and_picture(boards):
    rltorch.train(env="gridworld", steps=400, seeds=2, log_points=4, out="run")
    assert boards[300].PluginTagToContent("hparams")
    assert [image.step for image in boards[300].Images("values and policy")] == [100, 200, 300]
    assert b"Not finished. At step 300" in boards[300].Tensors("summary")[-1].tensor_proto.string_val[0]


def test_a_resumed_job_is_never_without_a_picture(boards):
    rltorch.train(env="gridworld", steps=400, seeds=2, log_points=1, out="run")
    rltorch.train(resume="run", steps=800)
    assert [image.step for image in boards[720].Images("values and policy")] == [400]
