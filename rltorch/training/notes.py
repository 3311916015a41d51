"""What a reader of a result's figures should not miss."""

import math
from collections.abc import Iterator

from rltorch import exact
from rltorch.config import groups, schema
from rltorch.config.schema import Config
from rltorch.metrics.grader import Grader
from rltorch.report import names, summary, tables
from rltorch.results.result import Result
from rltorch.training.monitor import Monitor

FAR = 0.1  # of the optimum's size


def on_training(result: Result, monitor: Monitor) -> Iterator[str]:
    blueprint, metrics, horizon = monitor.driver.blueprint, result.metrics, result.config["horizon"]
    if not monitor.saw_reward():
        yield f"No run ever saw a reward, so nothing was learned. {_cure(monitor.config)}"
    if lost := monitor.diverged.nonzero()[:, 0].tolist():
        others = f", as did those of {len(lost) - 1:,} more settings" if len(lost) > 1 else ""
        yield f"The values of {result.setting_label(lost[0])} diverged{others}. Such a setting stops, with no metrics."
    yield from blueprint.agent.remarks(metrics)
    if unknown := int((result.v.isnan() & ~result.unreachable)[~monitor.diverged].any(1).any(0).sum()):
        yield f"{unknown:,} states were never visited in some run. Their values there are unknown (NaN)."
    if "greedy_return" in metrics and (length := metrics["episode_length"].nanmedian()) > horizon:
        yield (
            f"Episodes lasted about {length:,.0f} steps, and greedy ones are graded over the first {horizon:,}. "
            "Raise horizon to grade them whole."
        )
    if result.estimates == "behaviour" and result.optimal:
        yield (
            f"{result.config['algo.name']} estimates the value of its exploring policy, "
            "so start_value is rightly below the optimum while it explores."
        )
    yield from blueprint.task.notes
    if monitor.saw_reward() and result.finished:
        yield from _shortfall(result, monitor)


def _shortfall(result: Result, monitor: Monitor) -> Iterator[str]:
    """One line, if even the best setting has failed."""
    best, cure = result.ranked_settings()[0], _cure(monitor.config)
    means = {name: float(values[best].nanmean()) for name, values in result.metrics.items()}
    optimal = result.optimal[best] if result.optimal else {}
    seeds = "seeds" if len(result.settings) == 1 else "the best setting's seeds"
    target = summary.optimum(result, best)
    is_attainable = not any(truth.bounds.partial for truth in monitor.grader.all_truths())
    is_far = target is not None and is_attainable and _is_far(means[result.headline], target)

    if means.get("never_finishes", 0) >= 0.5 and (is_far or target is None):
        yield f"In {means['never_finishes']:.0%} of {seeds} the greedy policy circles, and misses the goal. {cure}"
    elif is_far and means.get("value_gap", math.inf) <= FAR / 10 * abs(optimal.get("greedy_value", 0)):
        yield (
            f"The policies are about optimal for gamma={result.settings[best]['gamma']:g}, and still far from the best "
            f"return in {result.config['horizon']:,} steps. Try another gamma, such as 0.99 or 0.999."
        )
    elif is_far:
        score = tables.show(means[result.headline])
        yield f"The result is far from the optimum: {score} against {tables.show(target)}. {cure}"


def _is_far(score: float, optimum: float) -> bool:
    size = abs(optimum) if abs(optimum) > 1e-9 else 1
    return optimum - score > FAR * size


def _cure(config: Config) -> str:
    return f"Train longer, or search for a better step size, exploration and optimism: {_tune_command(config)}"


def _tune_command(config: Config) -> str:
    name, keys = names.environment_keys(config)
    command = f"rltorch tune env={name}"
    if "env.id" in keys:
        command += f" env.id={keys.pop('env.id')}"
    if config.algo.name != groups.default_choice("algo"):
        command += f" algo={config.algo.name}"
    if len(config.gamma) == 1 and config.gamma[0] != _usual_gamma(name, config):
        command += f" gamma={config.gamma[0]:g}"
    if callable(config.env.id) or config.env.mdp is not None or "__main__" in command:  # no command can name these
        return "rltorch.tune(env=...)"
    return f"{command}, with your {' and '.join(keys)}" if keys else command


def _usual_gamma(env: str, config: Config) -> float:
    preset = groups.defaults({"env": env})["gamma"] if env in groups.options("env") else None
    return float(schema.value_of("gamma", {"env.name": config.env.code or "gym", "gamma": preset}))


def _needs_the_time(result: Result, grader: Grader) -> Iterator[str]:
    """The best return is a bound, which a table that does not know the time may be unable to reach."""
    truth = grader.truth(result.ranked_settings()[0], 0, result.steps)
    if truth is None or truth.optimum is None or truth.bounds.partial:
        return
    earned = float(truth.bounds.scorer(truth.optimum.policy[None], truth.gamma).total[0])
    if truth.bounds.best_return - earned <= 1e-4 * abs(earned):
        return
    if isinstance(truth.optimum, exact.Plan):
        yield "greedy_return is that of keeping to the first step's policy. The whole plan is worth start_value."
    else:
        yield (
            f"The policy that is greedy on Q* earns {tables.show(earned)}. The optimal greedy_return may take a policy "
            "that knows how many steps are left, or another gamma."
        )


def on_problem(result: Result, grader: Grader) -> Iterator[str]:
    if result.unreachable.any():
        cells = result.unreachable.nonzero()[:, 0].tolist()
        names = [*map(result.observation_space.label, cells[:5]), *(["..."] if len(cells) > 5 else [])]
        yield f"A goal is unreachable from {len(cells):,} states: {', '.join(names)}."
    if result.estimates == "policy" and result.true_v is not None:
        endless = int((~result.true_v.isfinite() & ~result.unreachable).any(0).sum())
        if endless:
            yield (
                f"From {endless:,} states the policy may never finish, so their true values are not finite. "
                "v_error leaves them out."
            )
    truths = grader.all_truths()
    refusal = next((truth.refusal for truth in truths if truth.refusal), None)
    if isinstance(refusal, exact.Unbounded):
        yield (
            "At gamma=1 values have no limit here, since learning looks past a time limit. "
            "Use a gamma below 1, or terminate the episode and put its step count in the observation."
        )
    elif refusal:
        yield f"There is no Q* to measure against. {refusal}"
    if result.headline == "greedy_return" and not grader.by_seed:
        yield from _needs_the_time(result, grader)
    if truths and truths[0].bounds.partial:
        yield (
            "The observation hides part of the state. Grades are exact, but the optimum is an upper bound: "
            "that of a policy which sees everything."
        )
    if grader.by_seed:
        yield "Each seed has its own problem, and the optimum shown is their mean."
