import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats as scipy_stats

import rltorch
from rltorch.report import stats

KEYS = {"env": "cliff_walking", "episodes": 30}


def covered(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high))


@pytest.mark.parametrize(
    ("draw", "n", "truth"), [("normal", 3, 0), ("normal", 64, 0), ("uniform", 20, 0.5), ("exponential", 200, 1)]
)
def test_intervals_cover_the_truth(draw, n, truth):
    samples = getattr(np.random.default_rng(0), draw)(size=(n, 5000))
    assert covered(stats.interval(samples), truth) == pytest.approx(0.95, abs=0.012)


def test_welch_is_scipys():
    a, b = np.random.default_rng(0).normal(size=(2, 9))
    expected = scipy_stats.ttest_ind(a, 3 * b[:5], equal_var=False).confidence_interval()
    assert stats.welch(a, 3 * b[:5])[1:3] == pytest.approx(expected)


def test_the_chosen_setting_is_scored_without_bias():
    """Ten settings that are equally good: the best mean flatters, and the held-out score does not."""
    base = rltorch.train(lr={"alpha": np.linspace(0.1, 1, 10)}, seeds=20, **KEYS)
    generator, scores, differences = torch.Generator().manual_seed(0), [], []
    for _ in range(300):
        luck = torch.randn(20, generator=generator)
        a, b = (
            replace(
                base,
                label=label,
                config=base.config | {"label": label},
                metrics={"greedy_return": luck + torch.randn(10, 20, generator=generator)},
            )
            for label in "ab"
        )
        comparison = rltorch.compare(a, b, metric="greedy_return")
        scores.append(comparison.winners[0].score)
        differences.append(comparison.differences[0].interval)
    for intervals in (scores, differences):
        assert covered(stats.Interval(*np.array(intervals).T), 0) == pytest.approx(0.95, abs=0.035)
    assert abs(np.mean([score.mean for score in scores])) < 0.08


def test_folders_are_pooled_and_no_run_counts_twice():
    whole = rltorch.train(seeds=12, **KEYS)
    rltorch.train(seeds=8, out="a", **KEYS)
    rltorch.train(seeds=8, first_run=4, out="b", **KEYS)
    comparison = rltorch.compare("a", "b", "a")
    (entry,) = comparison.entries
    assert entry.metric("online_return").tolist() == whole.metrics["online_return"][0].tolist()
    assert np.array_equal(entry.curve("online_return")[2], whole.episode_return[0])
    assert "12 runs were given more than once" in str(comparison)
    assert len(rltorch.compare(whole, rltorch.train(seeds=12, seed=1, **KEYS)).entries[0].runs) == 24


def test_differences_are_paired_only_where_seeds_match():
    q, sarsa, other = (
        rltorch.train(algo=algo, seed=seed, seeds=9, **KEYS)
        for algo, seed in [("q_learning", 0), ("sarsa", 0), ("sarsa", 1)]
    )
    (paired,), (unpaired,) = rltorch.compare(q, sarsa).differences, rltorch.compare(q, other).differences
    expected = scipy_stats.ttest_rel(
        q.metrics["online_return"][0], sarsa.metrics["online_return"][0]
    ).confidence_interval()
    assert (paired.paired, unpaired.paired) == (True, False)
    assert paired.interval[1:3] == pytest.approx(expected)


def test_one_seed_gets_no_interval():
    comparison = rltorch.compare(rltorch.train(seeds=1, lr={"alpha": [0.1, 0.5]}, **KEYS), out="out")
    assert "One seed gives no interval" in str(comparison)
    with open("out/comparison.csv") as file:
        assert {(row["ci_low"], row["ci_high"]) for row in csv.DictReader(file)} == {("", "")}


def test_files_are_written_and_a_label_stays_text():
    label = r"=1+$\bad{$ | <b>_x"
    rltorch.compare(rltorch.train(seeds=4, label=label, lr={"alpha": [0.1, 0.5]}, out="run", **KEYS), out="out")
    assert {path.name for path in Path("out").glob("*.p*")} == {
        "curves.png",
        "curves.pdf",
        "sensitivity.png",
        "sensitivity.pdf",
    }
    assert r"\| \<b\>\_x" in Path("out/comparison.md").read_text()
    assert Path("out/comparison.csv").read_text().splitlines()[1].startswith("'=1+")
    assert len(list(Path("run/tensorboard").iterdir())) == 2


def test_different_environments_and_foreign_folders_are_refused():
    cliff = rltorch.train(seeds=2, **KEYS)
    with pytest.raises(rltorch.UserError, match="different environments"):
        rltorch.compare(cliff, rltorch.train(seeds=2, **KEYS, **{"env.kwargs.is_slippery": True}))
    with pytest.raises(rltorch.UserError, match="not a run folder"):
        rltorch.compare(".")
    with pytest.raises(rltorch.UserError, match="Choose from greedy_return"):
        rltorch.compare(cliff, metric="speed")


def test_labels_show_what_else_differs_between_methods():
    a = rltorch.train(algo="sarsa", env="gridworld", steps=200, seeds=2)
    b = rltorch.train(algo="q_learning", env="gridworld", steps=100, seeds=2, explore={"decay": "visits"})
    assert [entry.label for entry in rltorch.compare(a, b).entries] == [
        "sarsa steps=200 explore.decay=none",
        "q_learning steps=100 explore.decay=visits",
    ]


def test_a_solver_is_compared_with_every_seed():
    best, learned = (
        rltorch.train(env="frozen_lake", **keys) for keys in ({"algo": "value_iteration"}, {"steps": 5000, "seeds": 8})
    )
    (difference,) = rltorch.compare(best, learned).differences
    assert (difference.interval.mean, difference.interval.n) == (pytest.approx(best.score() - learned.score()), 8)


def test_a_metric_that_one_side_lacks_is_refused():
    whole = rltorch.train(seeds=2, **KEYS)
    lacking = replace(whole, label="other", metrics={k: v for k, v in whole.metrics.items() if k != "q_error"})
    with pytest.raises(rltorch.UserError, match="other has no metric=q_error"):
        rltorch.compare(whole, lacking, metric="q_error")
