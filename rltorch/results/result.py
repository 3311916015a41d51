"""What training returns, and what `result.pt` holds."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from rltorch.config.schema import Setting
from rltorch.envs import spaces
from rltorch.envs.problem import Layout
from rltorch.errors import UserError
from rltorch.metrics.catalog import CATALOG
from rltorch.results import format_1, storage
from rltorch.results.curves import Curve, episode_curves
from rltorch.results.policy import Policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from rltorch.report.notebook import View

LOWER_IS_BETTER = {name for name, metric in CATALOG.items() if metric.lower_is_better}


@dataclass(frozen=True, repr=False)
class Result:
    q: Tensor  # [settings, seeds, states, actions]
    v: Tensor  # [settings, seeds, states]. From an agent that learns only V, NaN where it is unknown
    actions: Tensor  # int32 [settings, seeds, states]: the policy that was graded
    visited: Tensor  # bool [settings, seeds, states]
    metrics: dict[str, Tensor]  # each float64 [settings, seeds]
    settings: list[Setting]
    runs: Tensor  # [seeds, 2]: each run's `seed` and number
    legal: Tensor  # bool [states, actions]
    acts: Tensor  # bool [states]: false in walls and goals
    unreachable: Tensor  # bool [states]: no goal can be reached from here
    observation_space: spaces.Space
    action_space: spaces.Space
    layout: Layout | None
    label: str
    environment: str  # equal in results that can be compared
    config: dict[str, Any]  # by dotted key
    optimal: list[dict[str, float]] = field(default_factory=list)  # each setting's targets, if there is a model
    true_v: Tensor | None = None  # [settings, states]: V*, or the value of the policy that was evaluated
    optimal_actions: Tensor | None = None  # [settings, states]
    optimal_ties: Tensor | None = None  # bool [settings, states, actions]: every action that is optimal
    episode_return: Tensor | None = None  # [settings, seeds, episodes]
    episode_length: Tensor | None = None
    step_curves: dict[str, Curve] = field(default_factory=dict)
    history: dict[str, Tensor] = field(default_factory=dict)  # what the agent kept of its way
    tables: dict[str, Tensor] = field(default_factory=dict)  # the agent's own, each [settings, seeds, ...]
    choosing: dict[str, Tensor] = field(default_factory=dict)  # sampled grades again, from other episodes
    estimates: str = "optimum"  # as the agent says
    notes: list[str] = field(default_factory=list)
    steps: int = 0
    train_seconds: float = 0.0
    backend: str = "exact"
    device: str = "cpu"
    finished: bool = True
    folder: Path | None = None

    @cached_property
    def curves(self) -> dict[str, Curve]:
        if self.episode_return is None or self.episode_length is None:
            return self.step_curves
        return episode_curves(self.episode_return, self.episode_length, self.config["episodes"]) | self.step_curves

    @property
    def headline(self) -> str:
        """The metric by which runs are ranked."""
        endless = "episodes" in self.metrics and not self.metrics["episodes"].nan_to_num().any()
        name = ranking_metric(self.metrics, self.config.get("metric"), per_step=endless or self.estimates == "gain")
        assert name is not None
        return name

    def lower_is_better(self, name: str) -> bool:
        return name in LOWER_IS_BETTER or self.config.get("metric") == f"-{name}"

    def score(self) -> float:
        """The best setting's mean headline metric."""
        return float(self.metrics[self.headline][self.ranked_settings()[0]].nanmean())

    def ranked_settings(self) -> list[int]:
        """From the best mean headline metric to the worst."""
        means = self.metrics[self.headline].nanmean(1)
        merit = self._merit(means).tolist()
        missing = means.isnan().tolist()
        return sorted(range(len(means)), key=lambda setting: (missing[setting], -merit[setting]))

    def _merit(self, scores: Tensor) -> Tensor:
        """Higher is better, and a missing score is worst."""
        return torch.where(scores.isnan(), -torch.inf, -scores if self.lower_is_better(self.headline) else scores)

    def best(self, setting: int | None = None) -> tuple[int, int]:
        """The setting and seed of the best run, overall or within a setting.

        Where grades are sampled, it is chosen on other episodes than those that `metrics` holds.
        """
        score = self._merit((self.metrics | self.choosing)[self.headline])
        if setting is not None:
            return setting, int(score[setting].argmax())
        return divmod(int(score.argmax()), score.shape[1])

    def policy(self, setting: int | None = None, seed: int | None = None) -> Policy:
        """A function from a raw observation to an action, for the best run or the one named.

        Where masks are not a function of the observation, pass the environment's `info` too.
        """
        if not (0 <= (setting or 0) < self.q.shape[0] and 0 <= (seed or 0) < self.q.shape[1]):
            raise UserError(f"This result has {self.q.shape[0]} settings and {self.q.shape[1]} seeds, numbered from 0.")
        run = self.best(setting) if seed is None else (setting or 0, seed)
        if self.actions[run].min() < 0:
            raise UserError(
                "This run learned only V, and without a model V gives no policy. Use an agent that learns Q."
            )
        q = self.q[run].numpy().copy() if self.config.get("env.action_mask") else None
        return Policy(self.observation_space, self.action_space, self.actions[run].numpy().copy(), q)

    def setting_label(self, setting: int) -> str:
        return setting_label(self.label, self.config, self.settings[setting])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, as a run folder's `result.pt` is, that `rltorch.load` reads."""
        contents = {
            f.name: getattr(self, f.name)
            for f in fields(self)
            if f.name != "folder" and getattr(self, f.name) is not None
        }
        contents |= {name: contents[name].data() for name in ("observation_space", "action_space")}
        contents |= {
            "layout": self.layout and vars(self.layout),
            "step_curves": {k: c._asdict() for k, c in self.step_curves.items()},
        }
        storage.save(contents, Path(path).expanduser())

    def plot(self, metric: str | Sequence[str] | None = None, smooth: int = 1, **axes: Any) -> "Figure":
        """Each setting's mean curve in its 95% interval, with a panel for each metric.

        `smooth` averages that many neighbouring points. `axes` are Matplotlib's, such as `ylim` and `xscale`.
        """
        return self._view().plot(metric, smooth, **axes)

    def frame(self) -> "DataFrame":
        """The curves, with a row for each setting, metric, seed and point."""
        return self._view().frame()

    def _repr_html_(self) -> str:
        return self._view().html()

    def _view(self) -> "View":
        from rltorch.report import notebook  # it is built on results, and loads Matplotlib

        return notebook.of_result(self)

    def __repr__(self) -> str:
        settings, seeds = self.q.shape[:2]
        return f"Result({self.label}, {settings} settings x {seeds} seeds, {self.headline} {self.score():.4g})"


def ranking_metric(names: Collection[str], chosen: str | None, per_step: bool) -> str | None:
    """The user's choice, or else the most telling of these. `per_step` is for tasks that never end."""
    order = ["greedy_return", "v_error", "start_value", "reward_per_step"]
    if per_step:
        order.insert(0, "greedy_reward_per_step")
    if chosen:
        order.insert(0, chosen.removeprefix("-"))
    return next((name for name in order if name in names), None)


def typical_seed(scores: Tensor) -> int:
    """The one with the median score."""
    return int(scores.nanmedian(0).indices)


def setting_label(label: str, config: dict[str, Any], setting: Setting) -> str:
    """The label, and the values that tell this setting from the others of its grid."""
    return " ".join(
        [label, *(f"{key}={value:.12g}" for key, value in setting.items() if isinstance(config[key], list))]
    )


def load(folder: str | os.PathLike[str], verify: bool = True) -> Result:
    """Read a run folder's result, or a saved one. Nothing in it is executed. `verify` checks every byte."""
    folder = Path(folder).expanduser()
    path = folder if folder.is_file() else folder / "result.pt"
    if not path.is_file():
        hint = (
            f"The run did not finish: continue it with resume={folder}."
            if (folder / "config.yaml").is_file()
            else "It is not a run folder."
        )
        raise UserError(f"{folder} has no result.pt. {hint}")
    contents = storage.read(path, verify)
    try:
        contents |= {name: spaces.from_data(contents[name]) for name in ("observation_space", "action_space")}
        contents["layout"] = contents["layout"] and Layout(**contents["layout"])
        contents["step_curves"] = {name: Curve(**curve) for name, curve in contents["step_curves"].items()}
        if contents.pop("format", 1) == 1 and "estimates" not in contents:
            contents["estimates"] = format_1.ESTIMATES.get(contents["config"]["algo.name"], "optimum")
        return Result(**contents, folder=folder)
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is not a result of rltorch's.") from None
