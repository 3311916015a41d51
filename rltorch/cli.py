"""The command line. Nothing heavy is imported until the arguments have passed their checks."""

import gc
import os
import re
import sys
from dataclasses import replace
from functools import partial

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from rltorch import sweeps
from rltorch.config import compose, paths, schema
from rltorch.errors import Interrupted, UserError
from rltorch.sweeps import Sweep

USAGE = """Train tabular reinforcement learning on many seeds at once.

  rltorch algo=double_q                                     one job
  rltorch env=cliff_walking 'lr.alpha=[0.1,0.5]'            a grid, in one batch
  rltorch -m algo=q_learning,sarsa                          a sweep, and its comparison
  rltorch experiment=cliff                                  a figure from the literature
  rltorch compare FOLDER... [metric=NAME] [out=FOLDER]      compare finished runs
  tensorboard --logdir runs                                 look at the curves

In a checkout, `python train.py` is the same command. --cfg job prints the composed config.
"""
FLAGS_WITH_VALUES = ("-c", "--cfg", "-p", "--package", "-cd", "--config-dir", "-i", "--info")

say = partial(print, flush=True)
warn = partial(print, file=sys.stderr, flush=True)


def main() -> None:
    arguments = sys.argv[1:]
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch then asks Linux for huge pages, which fill faster
    try:
        if {"-h", "--help"} & set(arguments):
            say(help_text())
        elif arguments[:1] == ["compare"]:
            _compare(arguments[1:])
        else:
            _train(arguments)
    except UserError as error:
        sys.exit("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
    except KeyboardInterrupt as stop:
        warn(stop if isinstance(stop, Interrupted) else "Stopped.")
        sys.exit(130)
    gc.freeze()  # spares the exit a last collection, a fifth of a second with PyTorch loaded


def help_text() -> str:
    groups = [f"{group}={' | '.join(compose.options(group))}" for group in compose.GROUPS]
    title, _, *keys, _ = (compose.CONF / "config.yaml").read_text(encoding="utf-8").split("\n\n")
    return "\n".join([USAGE, *groups, "", title.removeprefix("# "), "", "\n\n".join(keys)])


def _compare(arguments: list[str]) -> None:
    words, folders, options = iter(arguments), [], {}
    for word in words:
        name, equals, value = word.removeprefix("--").partition("=")
        if name in ("metric", "out") and (equals or word.startswith("--")):
            options[name] = value if equals else next(words, "")
        else:
            folders.append(word)
    from rltorch.report.comparison import compare

    out = options.get("out") or paths.fresh("compare")
    say(f"{compare(*folders, metric=options.get('metric'), out=out)}\nTables and figures: {out}")


def _train(arguments: list[str]) -> None:
    """Check our keys, and hand all the arguments to Hydra."""
    flags, words = list[str](), list[str]()
    for word in arguments:
        (flags if word.startswith("-") or (flags[-1:] and flags[-1] in FLAGS_WITH_VALUES) else words).append(word)
    overrides = compose.parse(re.sub(r"^hydra\.(run|sweep)\.dir=", "out=", word) for word in words)
    ours = [override for override in overrides if not override.key_or_group.startswith(("hydra.", "hydra/"))]
    for override in ours:
        schema.schema_key(override.key_or_group)
    words = [_spelled(override) if override in ours else str(override.input_line) for override in overrides]

    sweep = None
    if {"-m", "--multirun"} & set(flags) or "hydra.mode=MULTIRUN" in words:
        sweep = sweeps.plan(ours, check=not {"-cd", "--config-dir"} & set(flags))
        words.append(f"hydra.sweep.dir={QuotedString(str(sweep.folder), Quote.single).with_quotes()}")
    else:
        compose.as_values(ours)  # refuses a list of values
    try:
        _call_hydra([*flags, *words], sweep)
    except (HydraException, OmegaConfBaseException) as error:
        compose.check_keys(compose.as_values(override for override in ours if not override.is_sweep_override()))
        hint = " Install the extra: pip install '.[joblib]' or '.[slurm]'." * ("hydra/launcher" in str(error))
        raise UserError(str(error).strip().splitlines()[0] + hint) from None
    except Interrupted as stop:
        if sweep and (left := sweep.jobs - len(list(sweep.folder.glob("*/config.yaml")))) > 0:
            raise Interrupted(f"{stop}\n{left} of the sweep's {sweep.jobs} jobs did not start.") from None
        raise
    finally:
        if sweep:
            sweep.remove_if_empty()
    if sweep and any(sweep.folder.glob("*/result.pt")):
        from rltorch.report.comparison import compare_each_environment

        say(f"{compare_each_environment(sweep.folder)}\nTables and figures: {sweep.folder}")


def _call_hydra(arguments: list[str], sweep: Sweep | None) -> None:
    @hydra.main(config_path=str(compose.CONF), config_name="config", version_base="1.3")
    def task(composed: DictConfig) -> float:
        return run_job(composed, sweep)

    sys.argv[1:] = arguments
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors, instead of printing them
    task()


def _spelled(override: Override) -> str:
    """A known key works with or without a leading +."""
    if override.key_or_group in compose.GROUPS and ":" in str(override.input_line):
        return "++" + str(override.input_line).lstrip("+").replace("=", ".name=", 1)
    return ("" if override.key_or_group in compose.GROUPS else "++") + str(override.input_line).lstrip("+")


def run_job(composed: DictConfig, sweep: Sweep | None) -> float:
    """One of Hydra's jobs. Returns the best setting's headline metric, for Hydra's sweepers."""
    state = HydraConfig.get()
    values, given = compose.from_hydra(composed), compose.as_values(compose.parse(state.overrides.task))
    if sweep and not values["resume"]:
        values["out"] = given["out"] = str(sweep.subfolder(state.job.num, given))
    if "experiment" in given:
        from rltorch import experiments

        folder = compose.folder("out", values["out"]) or paths.fresh(given["experiment"])
        results = experiments.run(given | {"out": folder}, say, warn, progress=True)
        say(f"The figure: {folder / 'figure.png'}")
        return max(result.score() for result in results.values())

    launch = compose.build(given, values, strict=sweep is None)
    if sweep and not launch.config.threads:
        launch = launch._replace(config=replace(launch.config, threads=sweep.threads(state.launcher)))
    if not launch.resume:
        launch = launch._replace(out=launch.out or paths.fresh(launch.config.algo.name))
    gc.disable()  # these imports make a great many objects and no garbage
    from rltorch.report.summary import table
    from rltorch.training import job

    gc.freeze()
    gc.enable()
    result = job.run(launch, say, warn, progress=True)
    say(f"{table(result)}\nResults: {result.folder}" + "\n" * (sweep is not None))
    return result.score()
