"""Handing a command line to Hydra: its flags, the user's own config files, and sweeps."""

import itertools
import os
import secrets
from collections.abc import Iterator
from functools import partial
from typing import Any

import yaml
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rltorch import hydra_job, sweeps
from rltorch.config import compose, groups, hydra_internals, overrides, paths, schema
from rltorch.config.hydra_internals import Override, quoted
from rltorch.config.schema import SECTIONS
from rltorch.errors import UserError
from rltorch.sweeps import Batch, Sweep
from rltorch.terminal import say

# rltorch makes the run folder itself, whatever a user's config says.
NO_OUTPUTS = ["hydra.run.dir=.", "hydra.sweep.subdir=.", "hydra.output_subdir=null", "hydra.job.chdir=false"]


def run(arguments: list[str]) -> None:
    try:
        with hydra_internals.quiet_failures():
            Command(arguments).run()
    except (HydraException, OmegaConfBaseException) as error:
        message = str(error).strip() or str(error.__cause__)
        hint = " Install the extra: pip install '.[joblib]' or '.[slurm]'." if "hydra/launcher" in message else ""
        raise UserError(message.splitlines()[0] + hint) from None
    except yaml.YAMLError as error:
        raise UserError(f"A config file is not valid YAML: {' '.join(str(error).split())}") from None


class Command:
    def __init__(self, arguments: list[str]) -> None:
        self.parser = hydra_internals.get_args_parser()
        self.parser.prog = "rltorch"
        self.flags = flags = self.parser.parse_intermixed_args(arguments)
        if flags.experimental_rerun:
            raise UserError("--experimental-rerun is not supported. Use repeat=FOLDER.")
        self.folders = {"-cp": flags.config_path, "-cd": flags.config_dir}
        self.folders = {flag: _folder(flag, path) for flag, path in self.folders.items() if path}
        self.name = flags.config_name or "config"
        others = [str(groups.CONF)] if "-cp" in self.folders else []
        if "-cd" in self.folders:
            others.append(self.folders["-cd"])
        self.hydra = hydra_internals.application(self.folders.get("-cp", str(groups.CONF)), others)
        self.words: list[str] = []  # the overrides, as Hydra needs them

    def run(self, batch: Batch | None = None) -> None:
        flags, hydra = self.flags, self.hydra
        if flags.shell_completion:
            return hydra.shell_completion(self.name, flags.overrides)
        if flags.hydra_help:
            return hydra.hydra_help(self.name, self.parser, flags)
        self.typed = overrides.parse(flags.overrides)
        self.words = list(self._spelled())
        if flags.cfg:
            return hydra.show_cfg(self.name, self.words, flags.cfg, flags.package, flags.resolve)
        if flags.info:
            return hydra.show_info(flags.info, self.name, self.words)

        master = self._compose(self.words)
        resume = compose.folder("resume", master.get("resume"))
        if resume and sweeps.is_sweep(resume):
            changes = overrides.as_values(override for override in self.typed if not override.is_hydra_override())
            out = compose.folder("out", changes.pop("out", None))
            changes.pop("resume", None)
            groups.check_keys(changes)
            batch = Batch.reopen(resume, paths.SWEEP, changes, out)
            hydras = [str(override.input_line) for override in self.typed if override.is_hydra_override()]
            return Command([*batch.plan["arguments"], *hydras]).run(batch)
        if flags.multirun or master.hydra.mode == RunMode.MULTIRUN:
            return self._sweep(master, batch)
        overrides.as_values(self.typed)  # refuses a list of values
        if master.get("out") is None and (own := _own_folder(master.hydra.run)):
            self.words.append(f"++out={quoted(own)}")
        hydra.run(self.name, partial(hydra_job.run, sweep=None), [*self.words, *_no_outputs(master)])

    def _compose(self, words: list[str]) -> DictConfig:
        return self.hydra.compose_config(self.name, words, RunMode.MULTIRUN)

    def _spelled(self) -> Iterator[str]:
        """A key or a group works with or without a leading +, whatever the config file declares."""
        setup = [str(override.input_line) for override in self.typed if override.key_or_group == "hydra.searchpath"]
        listed, known = set(groups.GROUPS), set(groups.GROUPS)
        own_files = bool(self.folders or self.flags.config_name or setup)
        if own_files:
            bare = self._compose(setup)
            listed = set(bare.hydra.runtime.choices)
            known |= listed | set(self.hydra.list_all_config_groups())

        choices, settings = {}, []
        for override in self.typed:
            key, word = override.key_or_group, str(override.input_line)
            if override.is_hydra_override():
                yield word
            elif key in known and not isinstance(override.value(), dict):
                self._check_choice(override, own_files)
                choices[key] = word.lstrip("+")
            else:
                if override.is_delete():
                    overrides.as_values([override])  # refuses it
                schema.schema_key(key)
                settings.append(f"++{word.lstrip('+')}")

        def spelled() -> list[str]:
            return [word if group in listed else f"+{word}" for group, word in choices.items()]

        if own_files:  # a file may say `env: taxi`, which a key inside `env` would overwrite
            bare = self._compose(setup + spelled())
            for group in SECTIONS:
                if isinstance(bare.get(group), str):
                    word = choices.setdefault(group, f"{group}={bare[group]}")
                    self._check_choice(overrides.parse([word])[0], own_files)
        yield from spelled()
        yield from settings

    def _check_choice(self, override: Override, own_files: bool) -> None:
        group = override.key_or_group
        names = override.sweep_iterator() if override.is_discrete_sweep() else [override.value()]
        for name in (str(getattr(name, "text", name)) for name in names if name is not None):
            if groups.is_own(group, name):
                groups.register(group, name)
            elif not own_files:  # or else Hydra says what it could not find
                groups.check_keys({group: name})

    def _sweep(self, master: DictConfig, batch: Batch | None) -> None:
        sweeper = master.hydra.sweeper
        searched = overrides.parse(f"{key}={value}" for key, value in (sweeper.get("params") or {}).items())
        every = {each.key_or_group: each for each in [*searched, *overrides.parse(self.words)]}
        swept = [override for override in every.values() if override.is_sweep_override()]
        if "out" in every and every["out"] in swept:
            raise UserError("out takes one folder. A sweep's jobs get subfolders of it.")
        self.words = [str(override.input_line) for override in every.values()]
        extra = [] if batch else _sweeper_settings(master, every)

        jobs = sweeper.get("n_jobs") or 1
        if sweeper._target_.endswith("BasicSweeper") and all(override.is_discrete_sweep() for override in swept):
            jobs = self._check_jobs(swept)
        if batch is None:
            out = master.get("out") if master.get("out") is not None else _own_folder(master.hydra.sweep)
            folder = compose.folder("out", out) or paths.fresh("sweep")
            batch = Batch(folder, paths.SWEEP, {"arguments": [*self._arguments(), *extra]})
        sweep = Sweep(batch, [override.key_or_group for override in swept], jobs)
        words = [word for word in self.words if word not in (override.input_line for override in searched)]
        words += [*extra, *_no_outputs(master), f"hydra.sweep.dir={quoted(str(batch.folder))}"]
        with batch.held():
            self.hydra.multirun(self.name, partial(hydra_job.run, sweep=sweep), words)
            if paths.runs_in(batch.folder):
                from rltorch.report.comparison import compare_each_environment

                say(f"{compare_each_environment(batch.folder)}\nTables and figures: {batch.folder}")

    def _check_jobs(self, swept: list[Override]) -> int:
        """Refuse a mistake in any job before the first one starts. Returns how many there are."""
        fixed = [word for word in self.words if word not in (override.input_line for override in swept)]
        choices = [[f"{each.get_key_element()}={value}" for value in each.sweep_string_iterator()] for each in swept]
        jobs = []
        for words in itertools.product(*choices):
            composed = self._compose([*fixed, *words])
            if "${hydra:" in str(composed):  # known only once a job has begun
                return len(list(itertools.product(*choices)))
            jobs.append(hydra_job.keys_of(composed, composed.hydra))
        compose.build_all([(job.given, job.inherited) for job in jobs if job.preset is None])
        return len(jobs)

    def _arguments(self) -> list[str]:
        """The command, as it would work from another directory."""
        arguments = ["-m", *itertools.chain(*self.folders.items())]
        if self.flags.config_name:
            arguments += ["-cn", self.name]
        for override in self.typed:
            key, word = override.key_or_group, str(override.input_line)
            if key in overrides.PATHS and isinstance(override.value(), str) and os.path.exists(str(override.value())):
                word = f"{key}={quoted(os.path.abspath(str(override.value())))}"
            arguments.append(word)
        return arguments


def _folder(flag: str, path: str) -> str:
    if "://" in path:
        return path
    if not os.path.isdir(os.path.expanduser(path)):
        raise UserError(f"{flag} {path}: there is no such folder.")
    return os.path.abspath(os.path.expanduser(path))


def _own_folder(node: DictConfig) -> str | None:
    """The `dir` of hydra.run or hydra.sweep, if the user has set it."""
    raw: Any = OmegaConf.to_container(node)
    stamp = "${now:%Y-%m-%d}/${now:%H-%M-%S}"
    return None if raw["dir"] in (".", f"outputs/{stamp}", f"multirun/{stamp}") else str(node.dir)


def _no_outputs(master: DictConfig) -> list[str]:
    logs_to_a_file = master.hydra.runtime.choices.get("hydra/job_logging") == "default"
    return [*NO_OUTPUTS, "hydra/job_logging=none"] if logs_to_a_file else NO_OUTPUTS


def _sweeper_settings(master: DictConfig, typed: dict[str, Override]) -> list[str]:
    """For Optuna: a direction in which its best value is the metric's own, and a seed, so that a resume replays it."""
    sweeper, words = master.hydra.sweeper, []
    if "direction" in sweeper and "hydra.sweeper.direction" not in typed:
        from rltorch.metrics.catalog import CATALOG

        metric = str(master.get("metric") or "")
        lower = metric.startswith("-") or (metric in CATALOG and CATALOG[metric].lower_is_better)
        words.append(f"hydra.sweeper.direction={'minimize' if lower else 'maximize'}")
    if "seed" in (sweeper.get("sampler") or {}) and sweeper.sampler.seed is None:
        words.append(f"hydra.sweeper.sampler.seed={secrets.randbits(31)}")
    return words
