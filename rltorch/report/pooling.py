"""Sorting the settings of several results into entries, each with all its runs and none twice."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from rltorch.config.schema import Setting
from rltorch.errors import UserError
from rltorch.results.result import Result

# These say which runs were made, or how. They do not change what a run learns.
INCIDENTAL = {"seeds", "seed", "first_run", "device", "backend", "threads", "checkpoint_every", "log_points"}
INCIDENTAL |= {"metric", "metrics"}
OF_THE_METHOD = {"algo.name", "algo.bootstrap", "algo.checksum", "algo.max_length", "label"}


@dataclass
class Entry:
    """One setting of one method. A *family* is the entries that differ only in their numbers."""

    params: Setting
    config: dict[str, Any]  # all the rest
    family: str = ""
    label: str = ""
    parts: list[tuple[Result, int, np.ndarray]] = field(default_factory=list)  # a result, its setting, the seeds taken
    runs: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))  # an id for each run

    @property
    def result(self) -> Result:
        return self.parts[0][0]

    @property
    def optimal(self) -> dict[str, float]:
        return self.result.optimal[self.parts[0][1]] if self.result.optimal else {}

    @property
    def exact(self) -> bool:
        return self.result.backend == "exact"

    def metric(self, name: str) -> np.ndarray:
        if any(name not in result.metrics for result, _, _ in self.parts):
            return np.full(len(self.runs), np.nan)
        return np.concatenate([result.metrics[name][k].numpy()[seeds] for result, k, seeds in self.parts])

    def check_repeats(self, result: Result, setting: int, ids: np.ndarray) -> None:
        """A run that is given twice counts once, so both must be the same run."""
        _, mine, theirs = np.intersect1d(self.runs, ids, return_indices=True)
        for name in {"start_value", "reward_per_step"} & result.metrics.keys() if len(mine) else ():
            if not np.allclose(self.metric(name)[mine], result.metrics[name][setting][theirs], 1e-3, equal_nan=True):
                raise UserError(
                    f"{self.result.folder or self.result.label} and {result.folder or result.label} have the same keys "
                    "and seeds, and came out differently. Give each job a label of its own, or another seed."
                )

    def curve(self, name: str) -> tuple[str, np.ndarray, np.ndarray] | None:
        """The axis, the x that all parts share, and y as [runs, points]."""
        if any(name not in result.curves for result, _, _ in self.parts):
            return None
        curves = [result.curves[name] for result, _, _ in self.parts]
        x = reduce(np.intersect1d, [curve.x.numpy() for curve in curves])
        ys = [
            curve.y[k].numpy()[seeds[seeds < curve.y.shape[1]]][:, np.isin(curve.x.numpy(), x)]
            for curve, (_, k, seeds) in zip(curves, self.parts, strict=True)
        ]
        return curves[0].axis, x, np.concatenate(ys)


def pool(results: Sequence[Result]) -> tuple[list[Entry], int]:
    """The entries, and how many runs were repeats of others."""
    entries: dict[str, Entry] = {}
    seed_numbers = {seed: k for k, seed in enumerate(sorted({result.config["seed"] for result in results}))}
    repeats = 0
    for result in results:
        if result.environment != results[0].environment:
            first, other = (
                f"{r.folder or r.label} ({r.config.get('env.id', r.config['env.name'])})" for r in (results[0], result)
            )
            raise UserError(
                f"{first} and {other} were trained on different environments, or with different env keys. "
                "Compare one environment at a time."
            )
        ids = (seed_numbers[result.config["seed"]] << 32) + result.runs[:, 1].numpy()
        config = {
            k: v
            for k, v in result.config.items()
            if k not in INCIDENTAL | {*result.settings[0]} and not k.startswith("env.")
        }
        if result.optimal:  # exact grades play no episodes
            config.pop("eval_episodes", None)
        config["env.model"] = "table" if result.optimal else "live"
        for k, params in enumerate(result.settings):
            entry = entries.setdefault(
                json.dumps([config, params], sort_keys=True), Entry(params, config, result.label)
            )
            entry.check_repeats(result, k, ids)
            fresh = np.flatnonzero(~np.isin(ids, entry.runs))
            repeats += len(ids) - len(fresh)
            if len(fresh):
                entry.parts.append((result, k, fresh))
                entry.runs = np.concatenate([entry.runs, ids[fresh]])
    _name(list(entries.values()))
    return list(entries.values()), repeats


def varied(dicts: list[dict[str, Any]]) -> list[str]:
    """The keys that have different values in two of these."""
    keys = dict.fromkeys(key for d in dicts for key in d)
    return [key for key in keys if len({str(d[key]) for d in dicts if key in d}) > 1]


def families(entries: list[Entry]) -> dict[str, list[Entry]]:
    grouped: dict[str, list[Entry]] = {}
    for entry in entries:
        grouped.setdefault(entry.family, []).append(entry)
    return grouped


def _name(entries: list[Entry]) -> None:
    """Labels show every key that differs. One that the user chose is trusted to tell its family from the others."""

    def differing(among: list[Entry]) -> list[str]:
        budgets = {"steps": None, "episodes": None}
        return varied([budgets | entry.config for entry in among if entry.result.steps])

    everywhere = [key for key in differing(entries) if key not in OF_THE_METHOD]
    for label, namesakes in families(entries).items():
        keys = dict.fromkeys(varied([e.config for e in namesakes]) + differing(namesakes))
        keys |= dict.fromkeys(() if "label" in namesakes[0].config else everywhere)
        for entry in namesakes:
            entry.family = " ".join(
                [label, *(f"{key.removesuffix('.name')}={entry.config[key]}" for key in keys if key in entry.config)]
            )
    for family, members in families(entries).items():
        numbers = varied([entry.params for entry in (members if "label" in members[0].config else entries)])
        for entry in members:
            entry.label = " ".join(
                [family, *(f"{key}={entry.params[key]:.12g}" for key in numbers if key in entry.params)]
            )
