"""Whatever ends a job, what it learned can be loaded, and nothing else is lost."""

import errno
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
import torch
import yaml
from helpers import assert_same_runs

import rltorch
from rltorch import api, sweeps
from rltorch.config import compose
from rltorch.report.run_report import RunReport
from rltorch.results import storage
from rltorch.training import job
from rltorch.training.trainer import Trainer

KEYS = {"env": "gridworld", "steps": 400, "seeds": 2, "log_points": 4}


@pytest.fixture(autouse=True)
def own_temporary_files(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("spare")))
    monkeypatch.setattr(job, "last_stopped", None)


@pytest.fixture
def midway(monkeypatch):
    """Do something after the second slice of the next job."""

    def arrange(act):
        run = Trainer.run

        def disturbed(trainer):
            monkeypatch.setattr(Trainer, "run", run)
            for count, _ in enumerate(run(trainer)):
                if count == 1:
                    act()
                yield

        monkeypatch.setattr(Trainer, "run", disturbed)

    return arrange


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def fail(error):
    raise error


@pytest.mark.parametrize("out", [None, "run"])
@pytest.mark.parametrize(
    ("act", "kind"),
    [
        (ctrl_c, KeyboardInterrupt),
        (lambda: signal.raise_signal(signal.SIGTERM), KeyboardInterrupt),
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: fail(OSError(errno.ENOMEM, "Cannot allocate memory")), rltorch.UserError),
    ],
)
def test_what_was_learned_can_be_loaded(midway, out, act, kind):
    midway(act)
    with pytest.raises(kind) as caught:
        rltorch.train(out=out, **KEYS)
    for result in (caught.value.result, api.load(out)):
        assert (result.finished, result.steps) == (False, 2 * 200)
    assert os.listdir() == ([out] if out else [])


def test_a_job_without_a_folder_outlives_its_process_and_a_finished_one_leaves_nothing(midway):
    whole = rltorch.train(checkpoint_every=0, **KEYS)
    assert not os.listdir(tempfile.gettempdir())
    midway(ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        rltorch.train(**KEYS)
    job.last_stopped = None
    assert_same_runs(rltorch.train(resume=api.load().folder), whole)


def test_a_mistyped_budget_is_rebuilt_from_its_checkpoint_and_lowered(midway):
    midway(ctrl_c)
    with pytest.raises(KeyboardInterrupt) as caught:
        rltorch.train(out="run", **KEYS | {"steps": 2e9, "log_points": 10_000})
    Path("run/result.pt").unlink()
    assert torch.equal(api.load("run").q, caught.value.result.q)
    steps = caught.value.result.steps
    assert torch.equal(rltorch.train(resume="run", steps=steps).q, rltorch.train(**KEYS | {"steps": steps}).q)


def test_an_extension_under_way_is_not_the_finished_run_and_cannot_be_resumed_twice(midway):
    def look():
        assert not api.load("run").finished
        with pytest.raises(rltorch.UserError, match="did not finish"):
            rltorch.compare("run")
        with pytest.raises(rltorch.UserError, match="in use by another job"):
            rltorch.train(resume="run")

    rltorch.train(out="run", **KEYS)
    midway(look)
    assert rltorch.train(resume="run", steps=1600).finished


def test_only_what_we_wrote_is_removed(midway):
    def mistake():
        Path("run/tensorboard/notes.txt").write_text("mine")
        raise rltorch.UserError("at once")

    midway(mistake)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(rltorch.UserError, match="at once"):
        patch.setattr(Trainer, "has_learned", lambda _: False)
        rltorch.train(out="run", **KEYS)
    assert [path.name for path in Path("run").rglob("*")] == ["tensorboard", "notes.txt"]


def test_a_kill_during_the_claim_leaves_a_folder_that_can_be_used():
    Path("run").mkdir()
    for name in (".lock", ".config.yaml.partial"):
        Path("run", name).touch()
    assert rltorch.train(out="run", **KEYS).finished


@pytest.mark.parametrize("broken", [(RunReport, "write"), (storage, "save")])
def test_a_finished_result_that_cannot_be_written_reaches_the_caller(monkeypatch, broken):
    refusal = storage.write_error(Path("curves.csv"), PermissionError(errno.EACCES, "Permission denied"))
    monkeypatch.setattr(*broken, lambda *_: fail(refusal))
    with pytest.raises(rltorch.UserError, match="open in another program") as caught:
        rltorch.train(out="run", **KEYS)
    assert caught.value.result.finished
    assert_same_runs(caught.value.result, rltorch.train(**KEYS))


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_cluster_keeps_its_signals_and_a_requeued_job_carries_on(midway):
    heard = []
    handlers = {signal.SIGTERM: lambda *_: heard.append("term"), signal.SIGUSR2: lambda *_: sys.exit(-1)}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    midway(lambda: [signal.raise_signal(number) for number in handlers])
    try:
        with pytest.raises(SystemExit):
            rltorch.train(**sweeps.job_keys(Path("run"), KEYS, {}))
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    assert heard == ["term"]
    assert Path("run/checkpoint.pt").exists()
    assert_same_runs(rltorch.train(**sweeps.job_keys(Path("run"), KEYS, {})), rltorch.train(**KEYS))


def edit_config(change):
    tree = yaml.safe_load(Path("run/config.yaml").read_text())
    change(tree)
    Path("run/config.yaml").write_text(yaml.safe_dump(tree))


def test_a_key_that_is_newer_than_the_folder_takes_its_default():
    rltorch.train(out="run", **KEYS)
    edit_config(lambda tree: tree.pop("q_init"))
    with pytest.raises(rltorch.UserError, match="q_init=0, not 1"):
        rltorch.train(resume="run", q_init=1)
    assert rltorch.train(resume="run", steps=800).config["q_init"] == 0


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    ("first", "change"),
    [
        ({"env": "cliff_walking"}, {"env": "frozen_lake"}),
        ({"env": "cliff_walking", "gamma": 0.9}, {"env": "blackjack"}),
        ({"env": "gym", "env.id": "FrozenLake-v1", "q_init": 1}, {"env": "cliff_walking"}),
        ({"env": "gridworld", "algo": "mc_control"}, {"algo": "q_learning"}),
    ],
)
def test_a_repeat_carries_over_only_what_was_set(first, change, recorded):
    small = {"steps": 100, "seeds": 1, "log_points": 1}
    rltorch.train(out="run", **first, **small)
    if not recorded:
        automatic = {"horizon": None, "algo.starts": None, "algo.max_length": None}
        edit_config(lambda tree: tree.update(given=None, automatic=automatic))
    alone = {key: value for key, value in first.items() if key != "env.id"} | small | change
    assert compose.build({"repeat": "run"} | change).config == compose.build(alone).config
