"""Preset comparisons. Each file in `conf/experiment/` lists ordinary jobs, and the panels of a figure."""

from pathlib import Path
from typing import Any

import yaml

from rltorch import api
from rltorch.config import compose, paths
from rltorch.errors import UserError
from rltorch.report import comparison, figures
from rltorch.report.pooling import Entry
from rltorch.results.result import Result, load
from rltorch.training import job

PANELS: dict[str, Any] = {
    "curves": figures.Curves,
    "sensitivity": figures.Sensitivity,
    "values": figures.StateValues,
    "maps": figures.Maps,
    "round": figures.Round,
}


def experiment(name: str, *overrides: str, **keys: Any) -> dict[str, Result]:
    """Run a preset, with these keys over every job's own. With `out`, write its runs, tables and figure there."""
    return run(api.as_values(overrides, keys | {"experiment": name}), lambda _: None, api.warn)


def run(given: compose.Values, say: job.Say, warn: job.Say, progress: bool = False) -> dict[str, Result]:
    compose.check_keys(given)
    preset = yaml.safe_load((compose.CONF / "experiment" / f"{given['experiment']}.yaml").read_text(encoding="utf-8"))
    if refused := [key for key in ("algo", "env", "label", "resume", "repeat") if key in given]:
        raise UserError(
            f"{refused[0]} cannot be set for experiment={given['experiment']}, which chooses its own jobs. "
            "Use a sweep with -m."
        )
    out = None if given.get("out") is None else Path(given["out"])
    if out:
        paths.check_unused(out)
    common = {key: value for key, value in given.items() if key not in ("experiment", "out")}
    jobs = []
    for k, (label, own) in enumerate(preset["jobs"].items()):
        values = compose.as_values(compose.parse(f"{preset['common']} {own}".split()))
        values = {
            key: value
            for key, value in values.items()
            if key not in ("steps", "episodes") or not {"steps", "episodes"} & common.keys()
        }
        jobs.append(values | common | {"label": label, "out": out and str(out / paths.slug(f"{k}_{label}"))})

    results = {}
    for label, launch in zip(preset["jobs"], compose.build_all(jobs), strict=True):
        results[label] = job.run(launch, say, warn, progress)
        if launch.out:  # from the file, whose tensors take no memory until they are read
            results[label] = load(launch.out, verify=False)

    entries: list[Entry] = []
    for name, group in comparison.by_environment(list(results.values())).items():
        compared = comparison.of_results(group, preset.get("metric"))
        say(f"\n{compared}")
        entries += compared.entries
        if out:
            compared.write_tables(out / name)
    if out:
        panels = [panel for spec in preset["panels"] if (panel := _panel(entries, **spec))]
        figures.save(out / "figure", panels, **preset.get("figure", {}))
    say(f"\n{preset['about'].strip()}")
    return results


def _panel(
    entries: list[Entry], kind: str, jobs: str = "", where: dict[str, float] | None = None, **options: Any
) -> Any:
    """A panel of the jobs whose label holds `jobs`, at the settings that match `where`."""
    chosen = [entry for entry in entries if jobs in entry.family]
    matching = [entry for entry in chosen if (where or {}).items() <= entry.params.items()]
    if not matching:  # the user has changed the grid, so the panel's title no longer holds
        options["axes"] = {}
    return PANELS[kind](entries=matching or chosen, **options)
