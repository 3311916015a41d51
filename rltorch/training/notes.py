"""What a reader of a result's figures should not miss."""

from collections.abc import Iterator

from rltorch.metrics.grader import Grader
from rltorch.results.result import Result
from rltorch.training.monitor import Monitor


def on_training(result: Result, monitor: Monitor) -> Iterator[str]:
    blueprint, metrics, horizon = monitor.driver.blueprint, result.metrics, result.config["horizon"]
    if not monitor.rewarded:
        yield "No run ever saw a reward, so nothing was learned. Explore more, train longer, or check the environment."
    for setting in monitor.diverged.nonzero()[:, 0].tolist():
        yield f"The values of {result.setting_label(setting)} diverged, so it was stopped and has no metrics."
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
    if refusal := next((truth.refusal for truth in truths if truth.refusal), None):
        yield f"There is no Q* to measure against. {refusal}"
    if truths and truths[0].bounds.partial:
        yield (
            "The observation hides part of the state. Grades are exact, but the optimum is an upper bound: "
            "that of a policy which sees everything."
        )
    if grader.by_seed:
        yield "Each seed has its own problem, and the optimum shown is their mean."
