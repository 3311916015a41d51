"""The run folder: what it holds, and how it survives."""

import errno
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import torch
from helpers import assert_same_runs, command
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rltorch
from rltorch import api

KEYS = {"env": "frozen_lake", "steps": 3000, "seeds": 3}


def events(folder):
    return EventAccumulator(str(folder), size_guidance={"scalars": 0}, purge_orphaned_data=False).Reload()


def test_contents():
    result = rltorch.train(algo="double_q", env="cliff_walking", episodes=20, seeds=3, gamma=[0.9, 1], out="run")
    saved = torch.load("run/result.pt", weights_only=True)
    assert (saved["format"], saved["q"].shape, saved["v"].shape, saved["episode_return"].shape) == (
        2,
        (2, 3, 48, 4),
        (2, 3, 48),
        (2, 3, 20),
    )
    assert_same_runs(result, rltorch.load("run"))

    summary = json.loads(Path("run/summary.json").read_text(), parse_constant=pytest.fail)
    assert summary["steps"] == saved["episode_length"].sum()
    assert [s["optimal"]["value"] for s in summary["settings"]] == pytest.approx([-7.45813, -13])
    online = summary["settings"][1]["metrics"]["online_return"]
    assert online["ci_low"] < online["mean"] == pytest.approx(saved["episode_return"][1].mean().item())
    assert len(list(Path("run/pictures").glob("*.png"))) == 2
    assert_same_runs(result, rltorch.train(repeat="run"))


def test_a_result_is_never_overwritten_and_python_writes_nothing_unasked():
    rltorch.train(**KEYS)
    assert not os.listdir()
    rltorch.train(out="run", **KEYS)
    with pytest.raises(rltorch.UserError, match="never overwritten"):
        rltorch.train(out="run", **KEYS)


@pytest.mark.parametrize(
    "keys",
    [
        {"algo": "sarsa", "steps": 1000},
        {"algo": "double_q", "episodes": 40, "lr": "harmonic"},
        {"algo": "mc_control", "episodes": 40},
        {"algo": "mc_control", "episodes": 60, "algo.visit": "last"},
        {"algo": "mc_eval", "episodes": 60},
    ],
    ids=str,
)
def test_a_finished_run_can_be_extended(keys):
    longer = {name: 3 * keys[name] for name in ("steps", "episodes") if name in keys}
    rltorch.train(env="frozen_lake", seeds=3, out="run", **keys)
    extended, unbroken = (
        rltorch.train(resume="run", **longer),
        rltorch.train(env="frozen_lake", seeds=3, **keys | longer),
    )
    assert torch.equal(extended.q, unbroken.q)
    assert torch.equal(extended.metrics["online_return"], unbroken.metrics["online_return"])
    assert_same_runs(extended, rltorch.train(resume="run"))


def test_a_repeat_works_out_again_what_was_automatic():
    keys = {"env": "frozen_lake", "algo": "mc_control", "explore.decay": "linear", "algo.max_length": 300, "seeds": 2}
    changes = {"env.time_limit": 1000, "steps": 3000}
    rltorch.train(out="run", steps=100, **keys)
    assert rltorch.train(repeat="run", **changes).config == rltorch.train(**keys, **changes).config

    rltorch.train(resume="run", steps=200)
    again = rltorch.train(repeat="run", **{"env.time_limit": 50}).config
    assert (again["explore.until"], again["horizon"]) == (80, 50)


def test_a_result_saved_as_one_file_loads():
    result = rltorch.train(**KEYS)
    result.save("mine.pt")
    assert_same_runs(result, rltorch.load("mine.pt"))


def test_a_resume_cannot_change_the_run():
    rltorch.train(out="run", **KEYS)
    for keys, message in [
        ({"gamma": 0.5}, "gamma=0.99, not 0.5"),
        ({"algo": "sarsa"}, "algo=q_learning"),
        ({"steps": 10}, "past steps=10"),
        ({"episodes": 10}, "must give it in steps"),
    ]:
        with pytest.raises(rltorch.UserError, match=message):
            rltorch.train(resume="run", **keys)
    assert rltorch.train(resume="run", **KEYS).steps == 9000


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    ("stop", "keys"),
    [
        ("SIGKILL", {"algo": "sarsa", "steps": 3_000_000, "explore.decay": "linear"}),
        ("SIGKILL", {"algo": "mc_control", "episodes": 50_000}),
        ("SIGTERM", {"algo": "double_q", "steps": 3_000_000, "num_envs": 7}),
        ("SIGINT", {"algo": "mc_gpi", "steps": 2_000_000}),
    ],
    ids=str,
)
def test_a_stopped_run_resumes_to_the_same_end(stop, keys):
    keys = keys | {"env": "frozen_lake_8x8", "seeds": 40, "threads": 1}
    process = subprocess.Popen(
        command(*(f"{k}={v}" for k, v in keys.items()), "out=run", "checkpoint_every=0.02"),
        stderr=subprocess.PIPE,
        text=True,
    )
    while not Path("run/checkpoint.pt").exists():
        assert process.poll() is None
        time.sleep(0.005)
    time.sleep(random.Random(str(keys)).uniform(0, 0.2))
    process.send_signal(getattr(signal, stop))
    assert ("resume=run" in process.communicate()[1]) == (stop != "SIGKILL")
    assert not api.load("run").finished

    assert_same_runs(rltorch.train(resume="run"), rltorch.train(out="unbroken", **keys))
    assert Path("run/curves.csv").read_text() == Path("unbroken/curves.csv").read_text()
    resumed, unbroken = (events(next(Path(folder, "tensorboard").iterdir())) for folder in ("run", "unbroken"))
    for tag in unbroken.Tags()["scalars"]:
        assert [e.step for e in resumed.Scalars(tag)] == [e.step for e in unbroken.Scalars(tag)]


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    rltorch.train(out="run", **KEYS)
    before = Path("run/checkpoint.pt").read_bytes()
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())

    def full(contents, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", full)
        with pytest.raises(rltorch.UserError, match=r"checkpoint.pt: No space left"):
            rltorch.train(resume="run", steps=6000)
    assert not list(Path("run").glob(".*"))
    assert (Path("run/checkpoint.pt").read_bytes(), api.load("run").finished) == (before, False)
    assert rltorch.train(resume="run").steps == 18_000


class Bomb:
    def __reduce__(self):
        return os.mkdir, ("exploded",)


def test_damaged_foreign_and_hostile_files_are_refused():
    rltorch.train(out="run", **KEYS | {"seeds": 200})
    for name, opener in [("result.pt", rltorch.load), ("checkpoint.pt", lambda folder: rltorch.train(resume=folder))]:
        path = Path("run", name)
        good = path.read_bytes()
        middle = good.index(torch.load(path).get("q", torch.zeros(0)).numpy().tobytes()[:4000]) or len(good) // 4
        for bad in (good[: len(good) // 2], good[:middle] + b"\xff" * 999 + good[middle + 999 :], b""):
            path.write_bytes(bad)
            with pytest.raises(rltorch.UserError, match="damaged"):
                opener("run")
        for contents, message in [
            ({"format": 1, "q": Bomb()}, "damaged"),
            ({"format": 3}, "format 3"),
            ({"format": 1}, name),
        ]:
            torch.save(contents, path)
            with pytest.raises(rltorch.UserError, match=message):
                opener("run")
    assert not Path("exploded").exists()
