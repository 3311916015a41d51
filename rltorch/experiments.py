"""Preset comparisons. Each file in `conf/experiment/` lists ordinary jobs, and the panels of a figure."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from rltorch import api
from rltorch.config import compose, groups, overrides, paths
from rltorch.config.overrides import Values
from rltorch.errors import UserError
from rltorch.report import comparison, derived, figures, preset_panels
from rltorch.report.pooling import Entry
from rltorch.results.result import Result, load
from rltorch.sweeps import Batch, job_keys
from rltorch.training import job

PANELS: dict[str, Any] = {
    "curves": figures.Curves,
    "sensitivity": figures.Sensitivity,
    "values": figures.StateValues,
    "maps": figures.Maps,
    "round": figures.Round,
    "spliced": preset_panels.Spliced,
    "valleys": preset_panels.Valleys,
    "winners": preset_panels.Winners,
}
MAX_PRINTED = 40  # settings. The files hold them all


def experiment(name: str | os.PathLike[str] | None = None, *words: str, **keys: Any) -> dict[str, Result]:
    """Run a preset, ours by name or your own by its path, with these keys over every job's own.

    With `out`, write its runs, tables and figure there. `resume` finishes one that was stopped.
    """
    preset = None
    if name is not None:
        path = Path(name).expanduser()
        if path.suffix not in (".yaml", ".yml") or not path.is_file():
            groups.check_keys({"experiment": str(name)})
            path = groups.CONF / "experiment" / f"{name}.yaml"
        preset = yaml.safe_load(path.read_text(encoding="utf-8"))
    return run(preset, api.as_values(words, keys), lambda _: None, api.warn)


def run(preset: Any, given: Values, say: job.Say, warn: job.Say, progress: bool = False) -> dict[str, Result]:
    groups.check_keys(given)
    if refused := [key for key in ("algo", "env", "label", "repeat") if key in given]:
        raise UserError(f"{refused[0]} cannot be set for an experiment, which chooses its own jobs. Sweep with -m.")
    out, resume = (compose.folder(key, given.get(key)) for key in ("out", "resume"))
    keys = {key: value for key, value in given.items() if key not in ("out", "resume")}
    batch = Batch(out, paths.EXPERIMENT, {"preset": preset, "keys": keys}) if out else None
    if resume:
        batch = Batch.reopen(resume, paths.EXPERIMENT, keys, out)
        preset, keys = batch.plan["preset"], batch.plan["keys"] | batch.changes
    _check(preset)
    metric = keys.get("metric") or preset.get("metric")
    if str(metric).removeprefix("-") in preset.get("derived", {}):  # which no job knows of
        keys = {key: value for key, value in keys.items() if key != "metric"}

    jobs = []
    for k, (label, own) in enumerate(preset["jobs"].items()):
        values = overrides.as_values(overrides.parse(f"{preset.get('common', '')} {own or ''}".split()))
        values = compose.layered(values, keys | {"label": label})
        if batch:
            values = job_keys(batch.folder / paths.slug(f"{k}_{label}"), values, batch.changes)
        jobs.append((values, Values()))
    launches = compose.build_all(jobs)

    with batch.held() if batch else nullcontext():
        results = {}
        for label, launch in zip(preset["jobs"], launches, strict=True):
            result = job.finish(launch, say, warn, progress)
            if result.folder:  # from the file, whose tensors take no memory until they are read
                result = load(result.folder, verify=False)
            for name, spec in preset.get("derived", {}).items():
                result = derived.added(result, name, **spec)
            results[label] = result
        _report(preset, list(results.values()), metric, batch.folder if batch else None, say)
    return results


def _check(preset: Any) -> None:
    if not isinstance(preset, dict) or not isinstance(preset.get("jobs"), dict) or not preset["jobs"]:
        raise UserError(
            "An experiment needs `jobs:`, with a line of keys under each label. "
            "For an ordinary Hydra experiment, begin the file with # @package _global_."
        )
    if unknown := preset.keys() - {"about", "common", "jobs", "derived", "metric", "figure", "panels"}:
        raise UserError(f"An experiment has no part called {min(unknown)}. Put keys for every job under `common:`.")
    if any(panel.get("kind") not in PANELS for panel in preset.get("panels", ())):
        raise UserError(f"Each panel of an experiment needs a kind: one of {', '.join(PANELS)}.")
    specs = preset.get("derived", {})
    if not isinstance(specs, dict) or not all(map(_is_derivation, specs.values())):
        raise UserError(
            f"Write each derived metric as NAME: {{kind: KIND, of: METRIC}}. The kinds are {', '.join(derived.KINDS)}."
        )


def _is_derivation(spec: Any) -> bool:
    return isinstance(spec, dict) and spec.keys() == {"kind", "of"} and str(spec["kind"]) in derived.KINDS


def _report(preset: dict[str, Any], results: list[Result], metric: str | None, out: Path | None, say: job.Say) -> None:
    entries: list[Entry] = []
    for name, group in comparison.by_environment(results).items():
        compared = comparison.of_results(group, metric)
        say(f"\n{_abridged(compared, out / name) if out else compared}")
        entries += compared.entries
        if out and preset.get("panels"):
            compared.write_tables(out / name)
        elif out:
            compared.write(out / name)
    if preset.get("about"):
        say(f"\n{preset['about'].strip()}")
    if out and preset.get("panels"):
        panels = [panel for spec in preset["panels"] if (panel := _panel(entries, **spec))]
        figures.save(out / "figure", panels, **preset.get("figure", {}))
        say(f"The figure: {out / 'figure.png'}")
    elif out:
        say(f"Tables and figures: {out}")


def _abridged(compared: comparison.Comparison, folder: Path) -> comparison.Comparison:
    if len(compared.entries) <= MAX_PRINTED:
        return compared
    note = f"All {len(compared.entries):,} settings are in {folder / 'comparison.md'}."
    return replace(compared, entries=[winner.entry for winner in compared.winners], notes=[*compared.notes, note])


def _panel(
    entries: list[Entry], kind: str, jobs: str = "", where: dict[str, float] | None = None, **options: Any
) -> Any:
    """A panel of the jobs whose label holds `jobs`, at the settings that match `where`."""
    chosen = [entry for entry in entries if jobs in entry.family]
    matching = [entry for entry in chosen if (where or {}).items() <= entry.params.items()]
    if not matching:  # the user has changed the grid, so the panel's title no longer holds
        options["axes"] = {}
    return PANELS[kind](entries=matching or chosen, **options)
