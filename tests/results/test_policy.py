"""A policy pickles, and its export acts alike with NumPy alone."""

import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import rltorch
from rltorch.envs.spaces import Bins, Integers, Names, Numbered, Product, plain

ALONE = """
import pickle, sys
sys.modules.update(dict.fromkeys(["rltorch", "torch", "gymnasium"]))  # importing them now fails
from exported import policy
calls = pickle.load(sys.stdin.buffer)
pickle.dump([policy(*call) for call in calls], sys.stdout.buffer)
"""


def exported_answers(calls):
    done = subprocess.run([sys.executable, "-c", ALONE], input=pickle.dumps(calls), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def test_a_table_worked_by_hand():
    q = np.array([[3, 2, 1], [1, 2, -np.inf]])
    policy = rltorch.Policy(Bins(2, 0, 1), Integers(3, start=5), np.array([0, 1]), q)
    calls = [(0.49,), (0.5,), (7.0,), (0.1, {"action_mask": [0, 1, 1]}), (0.9, {"action_mask": [1, 0, 1]})]
    policy.export("exported.py")
    assert [policy(*call) for call in calls] == exported_answers(calls) == [5, 6, 6, 6, 5]


ODD = [("a", 1), 'it\'s """{odd}\n', None, b"x", np.arange(100), {"k": [1.5, float("nan")]}]


@pytest.mark.parametrize(
    ("observations", "actions", "samples"),
    [
        (Names(["x", "é"]), Names(["stay", "go"]), ["x", "é"]),
        (Numbered(None, [plain(each) for each in ODD]), Numbered(None, [(0, 1), (1, 0)]), ODD),
        (
            Product([Integers(2, -1), Product([Bins(3, -1, 1), Bins(2, 0, 4, 0, 4)], shape=[2])], keys=["a", "b"]),
            Product([Bins(3, -3, 3), Bins(2, 0, 1)], shape=[2]),
            [{"a": a, "b": np.array([x, y])} for a in (-1, 0) for x in (-9, -1 / 3, 0.4) for y in (1.99, 2)],
        ),
    ],
)
def test_every_kind_of_space_exports_and_pickles(observations, actions, samples):
    policy = rltorch.Policy(observations, actions, np.arange(observations.size) % actions.size, None)
    policy.export("exported.py")
    expected = [plain(policy(sample)) for sample in samples]
    assert len(set(expected)) == actions.size
    assert [plain(answer) for answer in exported_answers([(sample,) for sample in samples])] == expected
    assert [plain(pickle.loads(pickle.dumps(policy))(sample)) for sample in samples] == expected


def test_the_command_exports_binned_observations_and_actions(run_command):
    result = rltorch.train(env="pendulum", seeds=2, steps=20_000, eval_episodes=1, out="run")
    run_command("export run run=1 out=exported.py")
    space = gymnasium.make("Pendulum-v1").observation_space
    space.seed(0)
    calls = [(space.sample(),) for _ in range(2000)]
    expected = [result.policy(seed=1)(*call) for call in calls]
    assert len(np.unique(expected)) > 1
    np.testing.assert_array_equal(exported_answers(calls), expected)
    run_command("export run")
    assert Path("run/policy.py").is_file()


def test_only_python_files_are_written():
    with pytest.raises(rltorch.UserError, match=r"does not end in \.py"):
        rltorch.Policy(Integers(1), Integers(1), np.zeros(1, int), None).export("policy.npz")
