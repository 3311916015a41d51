"""The multi-step and off-policy agents against the book's pseudo-code, on the very transitions that they saw."""

from functools import partial

import multistep_book as book
import numpy as np
import pytest
import torch
from helpers import random_mdp

import rltorch
from rltorch.config import plugins

STEPS = 400
BOOK = {
    "td_eval": book.n_step,
    "n_step_sarsa": book.n_step,
    "tree_backup": book.tree_backup,
    "td_lambda": book.with_traces,
    "sarsa_lambda": book.with_traces,
    "watkins_q": partial(book.with_traces, watkins=True),
    "mc_off_policy": book.importance_sampling,
}
STEP_SIZES = {
    "constant": ({"alpha": 0.125}, lambda visits, number: 0.125),
    "harmonic": ({}, lambda visits, number: 1 / visits),
    "polynomial": ({"power": 0.75}, lambda visits, number: visits**-0.75),
    "inverse_time": ({"a": 10, "b": 50}, lambda visits, number: 10 / (number + 50)),
}
SHORT = random_mdp(0, ends=0.1, time_limit=9)  # masked, and with both kinds of end
LONG = random_mdp(1, states=12, ends=0.05, time_limit=70)
ENDLESS = random_mdp(2, states=100, actions=2, outcomes=8, ends=0, time_limit=STEPS)


def recording(name):
    class Recording(plugins.find("algo", name)):
        def setup(self, states, actions):
            super().setup(states, actions)
            self.log = rltorch.Array(STEPS, 7)

        def learn(self, t, random):
            next_action = t.next_action if self.chooses_first else t.action
            fields = t.state, t.action, t.reward, t.next_state, next_action, t.terminated, t.truncated
            self.log[self.clock.steps - 1] = torch.stack([field.float() for field in fields], -1)
            super().learn(t, random)

    return Recording


def episodes_of(log):
    episodes = [[]]
    for number, (s, a, reward, s2, a2, terminated, truncated) in enumerate(log.tolist(), 1):
        episodes[-1].append(book.Step(int(s), int(a), reward, int(s2), int(a2), terminated, truncated, number))
        if terminated or truncated:
            episodes.append([])
    return [episode for episode in episodes if episode]


def assert_follows_the_book(name, mdp, lr, gamma=(0.75, 1), **fields):
    keys = {f"algo.{field}": value for field, value in fields.items()}
    if by_action := plugins.find("algo", name).explores:
        keys["explore.epsilon"] = 0.3
    lr_keys, step_size = STEP_SIZES[lr]
    keys |= {"lr": {"name": lr, **lr_keys}, "gamma": list(gamma), "q_init": 0.5, "steps": STEPS, "seeds": 2}
    result = rltorch.train(algo=recording(name), env=mdp, backend="fused", log_points=1, **keys)

    legal = mdp.legal.numpy()
    for setting, logs, tables in zip(
        result.settings, result.tables["log"], result.tables["Q" if by_action else "V"], strict=True
    ):
        own = fields | ({"lam": setting["algo.lam"]} if "lam" in fields else {})
        for log, learned in zip(logs, tables, strict=True):
            table = book.Table(legal, by_action, 0.5, step_size)
            BOOK[name](table, episodes_of(log), setting["gamma"], **own)
            np.testing.assert_allclose(learned, table.values, rtol=0, atol=1e-5 * abs(table.values).max())
    return result


def test_the_short_problem_has_masks_and_both_kinds_of_end():
    log = assert_follows_the_book("td_eval", SHORT, "constant", n=1).tables["log"]
    terminated, truncated = log[..., 5].bool(), log[..., 6].bool()
    assert terminated.any()
    assert (truncated & ~terminated).any()
    assert not SHORT.legal.all()


@pytest.mark.parametrize(
    ("name", "mdp", "lr", "n"),
    [
        ("td_eval", SHORT, "harmonic", 3),
        ("td_eval", LONG, "constant", 512),
        ("n_step_sarsa", SHORT, "inverse_time", 4),
        ("n_step_sarsa", LONG, "polynomial", 20),
        ("tree_backup", SHORT, "constant", 3),
        ("tree_backup", LONG, "constant", 17),
    ],
)
def test_n_step_methods(name, mdp, lr, n):
    assert_follows_the_book(name, mdp, lr, n=n)


@pytest.mark.parametrize(
    ("name", "mdp", "lr", "traces"),
    [
        ("td_lambda", SHORT, "constant", "accumulating"),
        ("td_lambda", LONG, "polynomial", "replacing"),
        ("td_lambda", LONG, "harmonic", "true_online"),
        ("sarsa_lambda", SHORT, "constant", "replacing"),
        ("sarsa_lambda", SHORT, "inverse_time", "accumulating"),
        ("sarsa_lambda", ENDLESS, "constant", "true_online"),
        ("watkins_q", SHORT, "constant", "replacing"),
    ],
)
def test_traces(name, mdp, lr, traces):
    assert_follows_the_book(name, mdp, lr, lam=[0, 0.5, 0.875, 1], traces=traces)


def test_fading_traces_make_room_for_new_ones():
    result = assert_follows_the_book(
        "sarsa_lambda", ENDLESS, "harmonic", [0.75], lam=[0.25, 0.5], traces="accumulating"
    )
    assert result.visited.sum(-1).min() > 30  # and the list has room for 26 cells


@pytest.mark.parametrize(("sampling", "visit"), [("ordinary", "first"), ("weighted", "every")])
def test_importance_sampling(sampling, visit):
    def policy(state):
        return state % 3  # always legal

    assert_follows_the_book("mc_off_policy", SHORT, "harmonic", policy=policy, sampling=sampling, visit=visit)


@pytest.mark.parametrize(
    ("one_step", "limits"),
    [
        ({"algo": "sarsa"}, [{"algo": "n_step_sarsa", "algo.n": 1}, {"algo": "sarsa_lambda", "algo.lam": 0}]),
        ({"algo": "td_eval"}, [{"algo": "td_lambda", "algo.lam": 0, "algo.traces": "true_online"}]),
        (  # Q-learning chooses after its update, which makes no difference to random play
            {"algo": "q_learning", "explore.epsilon": 1},
            [{"algo": "tree_backup", "algo.n": 1}, {"algo": "watkins_q", "algo.lam": 0}],
        ),
        ({"algo": "mc_eval", "algo.starts": "env", "algo.max_length": 9}, [{"algo": "mc_off_policy"}]),
    ],
    ids=lambda keys: keys["algo"] if isinstance(keys, dict) else "",
)
def test_the_limits_coincide(one_step, limits):
    """Even where steps are so small that what rounding takes from them is carried along."""
    common = {"env": SHORT, "lr": "harmonic", "steps": 50_000, "seeds": 2, "log_points": 1, "backend": "fused"}
    expected = rltorch.train(**common, **one_step)
    for limit in limits:
        result = rltorch.train(**common, **one_step | limit)
        tolerance = 1e-6 if limit["algo"] == "mc_off_policy" else 0
        torch.testing.assert_close((result.q, result.v), (expected.q, expected.v), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", [name for name in BOOK if name != "mc_off_policy"])
def test_an_episode_that_a_resume_abandons_earns_no_more_credit(name):
    fields = {"lam": 0.875, "traces": "replacing"} if "lam" in plugins.fields(plugins.find("algo", name)) else {"n": 4}
    keys = {"algo": recording(name), "lr.alpha": 0.125} | {f"algo.{field}": value for field, value in fields.items()}
    rltorch.train(env={"name": "cliff_walking", "model": "live"}, gamma=1, steps=15, seeds=2, out="run", **keys)
    result = rltorch.train(resume="run", steps=30, **keys)

    by_action = "Q" in result.tables
    for log, learned in zip(result.tables["log"][0], result.tables["Q" if by_action else "V"][0], strict=True):
        table = book.Table(result.legal.numpy(), by_action, 0, STEP_SIZES["constant"][1])
        BOOK[name](table, episodes_of(log[:15]) + episodes_of(log[15:30]), 1, **fields)
        np.testing.assert_allclose(learned, table.values, rtol=0, atol=1e-3)
