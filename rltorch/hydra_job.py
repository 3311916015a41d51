"""One of Hydra's jobs: telling the user's keys from the defaults in its config, and running it."""

import gc
from dataclasses import replace
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from rltorch import sweeps, terminal
from rltorch.config import compose, groups, overrides, paths, stored
from rltorch.config.overrides import Values
from rltorch.config.schema import SECTIONS
from rltorch.errors import UserError
from rltorch.sweeps import Sweep
from rltorch.terminal import say, warn


class Keys(NamedTuple):
    given: Values  # on the command line
    inherited: Values  # in the user's own config files
    preset: Any  # an experiment that lists jobs


def keys_of(composed: DictConfig, state: Any) -> Keys:
    """`state` is the config's `hydra` node."""
    values = {key: value for key, value in groups.from_hydra(composed).items() if key not in stored.RECORDS}
    preset = values.pop("experiment", None)
    typed = overrides.as_values(overrides.parse(state.overrides.task))
    chosen = {group: state.runtime.choices.get(group) for group in SECTIONS}
    ours = {group: name for group, name in chosen.items() if name in groups.options(group) or ":" in str(name)}

    usual = groups.defaults(ours)
    inherited = {group: name for group, name in ours.items() if name != groups.default_choice(group)}
    inherited |= {key: value for key, value in values.items() if value != usual.get(key)}
    for group in chosen.keys() - ours.keys():
        if chosen[group] and not values.get(group):
            raise UserError(f"{group}/{chosen[group]}.yaml must set a name, such as name: {groups.options(group)[0]}.")
    given = {key: ours.get(key, values.get(key)) for key in typed if key in values}
    inherited = {key: value for key, value in inherited.items() if key not in typed or key in SECTIONS}
    return Keys(given, inherited, preset)


def run(composed: DictConfig, sweep: Sweep | None) -> float:
    """Returns what a sweeper should optimise."""
    terminal.use_utf8()  # a launcher may have started a new process
    state: Any = HydraConfig.get()
    given, inherited, preset = keys_of(composed, state)
    if sweep and not (inherited | given).get("resume"):
        folder = sweep.subfolder(state.job.num, overrides.as_values(overrides.parse(state.overrides.task)))
        given = sweeps.job_keys(folder, given, sweep.batch.changes)
        if "resume" in given:
            inherited = {}
    try:
        return _run(Keys(given, inherited, preset), sweep, state)
    except BaseException as error:
        if (result := vars(error).pop("result", None)) and result.finished:  # popped, since a launcher pickles errors
            from rltorch.report.summary import table

            say(table(result))
        if sweep and isinstance(error, Exception):
            error.add_note(f"In job {state.job.num} of the sweep.")
        raise


def _run(keys: Keys, sweep: Sweep | None, state: Any) -> float:
    given = compose.layered(keys.inherited, keys.given)
    resume = compose.folder("resume", given.get("resume"))
    if keys.preset is not None or (resume and (resume / paths.EXPERIMENT).exists()):
        from rltorch import experiments

        if not resume and given.get("out") is None:
            given["out"] = str(paths.fresh(state.runtime.choices.get("experiment") or "experiment"))
        results = list(experiments.run(keys.preset, given, say, warn, progress=True).values())
    else:
        results = [_train(compose.build(keys.given, keys.inherited, strict=sweep is None), sweep, state)]
    if sweep is None:
        return 0.0  # nothing reads it
    from rltorch.report.comparison import ranking_metric

    metric = ranking_metric(results[:1]).removeprefix("-")
    means = [mean for r in results if metric in r.metrics for mean in r.metrics[metric].nanmean(1).tolist()]
    return sweeps.objective(means, results[0].lower_is_better(metric), state.sweeper)


def _train(launch: compose.Launch, sweep: Sweep | None, state: Any) -> Any:
    if sweep and not launch.config.threads:
        launch = launch._replace(config=replace(launch.config, threads=sweep.threads(state.launcher)))
    if not launch.resume:
        launch = launch._replace(out=launch.out or paths.fresh(launch.config.algo.name))
    gc.disable()  # these imports make a great many objects and no garbage
    from rltorch.report.summary import table
    from rltorch.training import job

    gc.freeze()
    gc.enable()
    result = (job.finish if sweep else job.run)(launch, say, warn, progress=True)
    say(f"{table(result)}\nResults: {result.folder}")
    if sweep:
        say("")
    return result
