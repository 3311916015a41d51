"""Each preset at a reduced size. Figures with errors come from an independent scalar simulation."""

import re
from pathlib import Path

import pytest
import torch
import yaml
from helpers import ROOT, assert_mean
from matplotlib.figure import Figure

import rltorch
from rltorch import experiments
from rltorch.config import plugins, schema
from rltorch.envs.tasks import blackjack_hand
from rltorch.report import comparison, preset_panels


def experiment(name, *words, **keys):
    results = rltorch.experiment(name, *words, out="out", **keys)
    assert Path("out/figure.png").stat().st_size > 20_000
    assert Path("out/figure.pdf").exists()
    return list(results.values())


def test_cliff():
    early, late = (
        [(-80.70, 0.06), (-71.36, 0.06), (-56.21, 0.03), (-105.10, 0.2)],
        [(-50.10, 0.06), (-27.00, 0.06), (-20.83, 0.02), (-24.63, 0.05)],
    )
    for result, first, last in zip(experiment("cliff", seeds=1500, log_points=1), early, late, strict=True):
        assert_mean(result.episode_return[0, :, :100].mean(-1), *first)
        assert_mean(result.episode_return[0, :, 400:].mean(-1), *last)


def test_cliff_step_size():
    results = experiment("cliff_step_size", seeds=2000, episodes=100, log_points=1, lr={"alpha": [0.1, 1]})
    for result, expected in zip(results[3:], [(-149.95, -74.65), (-139.39, -71.94), (-134.26, -44.11)], strict=True):
        for setting, value in enumerate(expected):
            assert_mean(result.metrics["online_return"][setting], value, 0.15)


@pytest.mark.parametrize(("algo", "expected"), [("q_learning", -50.87), ("sarsa", -26.94), ("expected_sarsa", -20.73)])
def test_cliff_in_the_long_run(algo, expected):
    result = rltorch.train(algo=algo, env="cliff_walking", lr={"alpha": 0.5}, episodes=100_000, seeds=10)
    assert_mean(result.metrics["online_return"], expected, result.metrics["online_return"].std() / 10**0.5)


def test_maximization_bias():
    for result, shares in zip(
        experiment("maximization_bias", seeds=5000, log_points=1),
        [(49.95, 93.47, 46.06, 11.77), (49.66, 23.67, 9.10, 6.81)],
        strict=True,
    ):
        for episode, share in zip((1, 25, 100, 300), shares, strict=True):
            assert_mean(100 * (result.episode_length[0, :, episode - 1] == 2), share, 0.25)


def test_noisy_grid():
    rewards = [(-0.985, 0.003), (-0.312, 0.011), (-0.952, 0.003), (0.033, 0.004)]
    values = [(14.74, 0.13), (-4.86, 0.10), (6.71, 0.09), (-3.37, 0.09)]
    for result, reward, value in zip(experiment("noisy_grid", seeds=1000, log_points=5), rewards, values, strict=True):
        assert_mean(result.metrics["reward_per_step"], *reward)
        assert_mean(result.metrics["start_value"], *value)
        assert result.optimal[0]["value"] == pytest.approx(0.3627, abs=1e-4)


def test_taxi():
    q, sarsa, expected, double = (
        result.metrics["late_return"].mean(1) for result in experiment("taxi", seeds=16, log_points=1)
    )
    assert (q > 0).all()
    assert (expected > 0).all()
    assert sarsa[1] < -150 < sarsa[0] < -10
    assert (double < -100).all()


def test_blackjack():
    (result,) = experiment("blackjack", seeds=16, steps=1_000_000, log_points=1)
    assert -0.046 < result.metrics["greedy_return"].mean() <= -0.043113


def test_learning_rates():
    harmonic, *polynomial = (
        result.metrics["q_error"].mean()
        for result in experiment("learning_rates", seeds=16, steps=500_000, log_points=5)
    )
    assert harmonic > 1.5 * max(polynomial)


def test_convergence():
    for result in experiment("convergence", seeds=16, steps=1_000_000, log_points=10):
        error = result.curves["q_error"].y.mean(1)[0]
        assert error[-1] < min(0.02, error[0] / 2)


def test_visits():
    errors = [result.metrics["v_error"].mean() for result in experiment("visits", seeds=8, log_points=1)]
    assert [error > 1 for error in errors] == [False, False, True] * 2


def test_gpi():
    (result,) = experiment("gpi", seeds=8)
    assert (result.metrics["greedy_return"] == result.optimal[0]["value"]).all()


def test_bandit():
    (result,) = experiment("bandit", seeds=60, log_points=10)
    assert_mean(result.episode_return[2, :, 900:].mean(1), 1.369, 0.003)
    greedy, _, exploring = result.curves["optimal_actions"].y[..., -1].mean(1)
    assert greedy < 0.5 < 0.7 < exploring < 0.91


def test_ucb():
    ucb, epsilon_greedy = (result.episode_return[0] for result in experiment("ucb", seeds=60))
    assert_mean(ucb[:, 900:].mean(1) - epsilon_greedy[:, 900:].mean(1), 1.489 - 1.369, 0.004)
    assert ucb[:, :10].mean() + 0.7 < ucb[:, 10].mean()


def test_td_vs_mc():
    """The reference walks forward through an episode. Walking backward moves its figures by under 0.001."""
    _, monte_carlo = experiment("td_vs_mc", seeds=2000, lr={"alpha": 0.03}, log_points=4)
    _, episodes, (error,) = monte_carlo.curves["v_error"]
    assert_mean(error[:, episodes == 25], 0.1391, 0.0005)
    assert_mean(error[:, episodes == 100], 0.0940, 0.0005)


def test_importance_sampling():
    results = experiment("importance_sampling", episodes=20, log_points=4, seeds=500)
    ordinary, weighted = (result.curves["squared_error"].y[0].mean(0) for result in results[:2])
    assert ordinary[0] == pytest.approx(0.277204**2, rel=1e-4)  # before any episode, the estimate is 0
    assert weighted[1] < ordinary[1] / 2
    assert results[0].policy()((13, 2, 1)) in (0, 1)


def test_the_blackjack_hand_is_seen_as_gymnasium_sees_it():
    hand = rltorch.make_mdp("blackjack_hand")
    assert hand.state_keys[hand.start.argmax()] == (13, 2, 1)
    assert [blackjack_hand.stick_from_20((total, 2, 0)) for total in (19, 20)] == [1, 0]


def test_n_step():
    preset = yaml.safe_load((ROOT / "conf/experiment/n_step.yaml").read_text("utf-8"))
    preset["jobs"] = {label: preset["jobs"][label] for label in ("n=1", "n=4", "n=512")}
    Path("fewer.yaml").write_text(yaml.safe_dump(preset))
    one, four, longest = (
        r.metrics["mean_error"] for r in experiment("fewer.yaml", lr={"alpha": [0.4, 0.8]}, seeds=200)
    )
    assert_mean(one[1], 0.3452, 0.0001)
    assert_mean(four[0], 0.2636, 0.0003)
    assert longest.mean() > 0.55


def test_td_lambda():
    accumulating, true_online = experiment("td_lambda", "lr.alpha=[0.3,0.4,1]", "algo.lam=[0.8,0.9,1]", seeds=200)

    def error(result, alpha, lam):
        settings = [(setting["lr.alpha"], setting["algo.lam"]) for setting in result.settings]
        return result.metrics["mean_error"][settings.index((alpha, lam))]

    assert_mean(error(accumulating, 0.3, 0.8), 0.2627, 0.0004)
    assert_mean(error(true_online, 0.4, 0.9), 0.2914, 0.0004)
    assert error(accumulating, 1, 1).isnan().all()
    assert (error(true_online, 1, 1) < 2).all()


def test_dyna_maze():
    for result, length in zip(experiment("dyna_maze", episodes=5, log_points=1), (265, 23.37, 17.08), strict=True):
        assert_mean(result.episode_length[0, :, 4], length, length / 50)


def test_shortcut_maze():
    for result, total in zip(
        experiment("shortcut_maze", seeds=16, log_points=7, metric="cumulative_reward"),
        [(287.9, 1.2), (365.3, 0.3)],
        strict=True,
    ):
        assert_mean(result.metrics["cumulative_reward"], *total)
        torch.testing.assert_close(
            result.metrics["cumulative_reward"].round(), 6000 * result.metrics["reward_per_step"]
        )


def test_q_variants():
    results = experiment("q_variants", seeds=4, steps=30_000, lr={"alpha": [0.001, 0.2]})
    ax = Figure().add_subplot()
    preset_panels.Winners("value_gap", comparison.of_results(results).entries).draw(ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"{r.label} lr.alpha=0.2" for r in results]
    scores = [result.metrics["value_gap"][1, 1::2].mean().item() for result in results]
    assert ax.lines[0].get_xdata() == pytest.approx(scores)


def test_jobs_that_differ_only_in_budget_are_spliced():
    def job(episodes, alpha):
        keys = {"lr.alpha": alpha, "episodes": episodes, "label": f"{alpha} for {episodes}"}
        return rltorch.train(algo="td_eval", env="random_walk", metrics=["v_error"], log_points=3, seeds=4, **keys)

    results = [job(3, 0.1), job(9, 0.1), job(3, 0.2)]
    spliced, other = preset_panels.Spliced("v_error", comparison.of_results(results).entries).entries
    _, x, y = spliced.curve("v_error")
    assert (spliced.label, other.label) == ("0.1 for 9", "0.2 for 3")
    assert x.tolist() == [0, 1, 2, 3, 6, 9]
    assert (y[:, [0, 3, 4, 5]] == results[1].curves["v_error"].y[0].numpy()).all()


def test_a_long_table_is_left_to_its_file():
    preset = {"jobs": {"A": "algo=policy_iteration env=airline"}}
    printed = []
    experiments.run(preset, {"gamma": [k / 50 for k in range(41)], "out": "out"}, printed.append, print)
    assert "All 41 settings are in" in printed[0]
    assert Path("out/comparison.md").read_text().count("gamma=") > 41


@pytest.mark.parametrize(
    ("derived", "message"),
    [
        ("[mean]", "Write each derived metric as"),
        ("{x: {kind: median, of: td_error}}", "The kinds are total, mean, squared_error"),
        ("{x: {kind: mean, of: luck}}", "no curve of luck"),
        ("{x: {kind: squared_error, of: td_error}}", "no exact td_error"),
    ],
)
def test_a_metric_that_cannot_be_derived_is_refused(derived, message):
    Path("mine.yaml").write_text(f"jobs: {{A: env=gridworld steps=2 seeds=1 backend=eager}}\nderived: {derived}")
    with pytest.raises(rltorch.UserError, match=message):
        rltorch.experiment("mine.yaml")


def test_the_manual_has_every_preset():
    page = (ROOT / "docs/experiments.md").read_text("utf-8")
    shown = re.findall(r"`rltorch experiment=(\w+)`\n\n!\[\]\(images/\1\.png\)", page)
    assert sorted(shown) == sorted(path.stem for path in (ROOT / "conf/experiment").glob("*.yaml"))


def test_the_manual_has_a_row_for_every_algorithm():
    table = (ROOT / "docs/algorithms.md").read_text("utf-8").partition("\n## ")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)", table.partition("|---|")[2], re.MULTILINE))
    assert sorted(rows) == sorted(schema.options("algo"))
    for name, row in rows.items():
        *_, keys, shares, _ = (cell.strip() for cell in row.split("|"))
        agent = plugins.find("algo", name)
        assert set(re.findall(r"`(\w+)", keys)) == set(plugins.fields(agent)), name
        assert (shares == "no") == (agent is not None and not agent.shares_tables), name
