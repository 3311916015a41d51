"""Runs that release 0.1.0 stored open whole, resume to the release's own tables, and train afresh to them."""

import tarfile
from pathlib import Path

import pytest
import torch
from helpers import ROOT

import rltorch

ARCHIVE = ROOT / "tests/data/format_1.tar.xz"
with tarfile.open(ARCHIVE) as tar:
    FOLDERS = sorted({Path(name).parent.name for name in tar.getnames()} - {""})
FINISHED = [name for name in FOLDERS if not name.startswith("stopped")]
LEARNERS = [name for name in FOLDERS if not name.endswith("iteration")]
LEARNED = ("q", "v", "actions", "visited", "episode_return", "episode_length")


def unpack(name):
    with tarfile.open(ARCHIVE) as tar:
        members = [member for member in tar if member.name.startswith((f"{name}/", "stored_"))]
        tar.extractall(members=members, filter="data")
    return torch.load(f"{name}/expected.pt", weights_only=True)


def assert_identical(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def assert_learned(result, expected):
    assert_identical({name: getattr(result, name) for name in LEARNED}, {name: expected[name] for name in LEARNED})
    for name in ("steps", "episodes", "online_return", "reward_per_step"):
        torch.testing.assert_close(result.metrics[name], expected["metrics"][name], equal_nan=True)


@pytest.mark.parametrize("name", FINISHED)
def test_a_stored_result_opens_whole(name):
    expected = unpack(name)["stored"]
    result = rltorch.load(name)
    for curve, (axis, *points) in expected.pop("curves").items():
        assert result.curves[curve].axis == axis
        assert_identical([result.curves[curve].x, result.curves[curve].y], points)
    assert_identical({field: getattr(result, field) for field in expected}, expected)
    assert result.finished
    assert rltorch.compare(name).entries


@pytest.mark.parametrize("name", LEARNERS)
def test_a_stored_checkpoint_resumes_to_the_same_bits(name):
    expected = unpack(name)
    assert_learned(rltorch.train(resume=name, **expected["resume_keys"]), expected["resumed"])


@pytest.mark.parametrize("name", sorted({*FINISHED} & {*LEARNERS}))
def test_a_new_run_learns_the_same_bits(name):
    expected = unpack(name)
    live = {"env.model": "live"} if name.startswith("live") else {}
    assert_learned(rltorch.train(*expected["keys"], **live), expected["stored"])


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("q_learning", "values"),
        ("double_q", "ledger"),
        ("expected_sarsa_masked", "state_visits"),
        ("sarsa", "copies['action']"),
        ("stopped_mc_control", "path"),
        ("stopped_mc_eval", "stamps"),
        ("mc_gpi", "actions"),
        ("live", "values"),
    ],
)
def test_a_restore_that_loses_a_tensor_is_noticed(name, lost):
    expected = unpack(name)
    checkpoint = torch.load(f"{name}/checkpoint.pt", weights_only=True)
    checkpoint["learner"][lost].zero_()
    torch.save(checkpoint, f"{name}/checkpoint.pt")
    resumed = rltorch.train(resume=name, **expected["resume_keys"])
    with pytest.raises(AssertionError):
        assert_learned(resumed, expected["resumed"])
