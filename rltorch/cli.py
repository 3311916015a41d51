"""The command line. Nothing heavy is imported until the arguments have passed their checks."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from rltorch import hydra_app, terminal
from rltorch.config import groups, overrides, paths, plugins
from rltorch.errors import UserError
from rltorch.terminal import say, warn

USAGE = """Train tabular reinforcement learning on many seeds at once.

  rltorch algo=double_q                                     one job
  rltorch env=cliff_walking 'lr.alpha=[0.1,0.5]'            a grid, in one batch
  rltorch -m algo=q_learning,sarsa                          a sweep, and its comparison
  rltorch experiment=cliff                                  a figure from the literature
  rltorch resume=FOLDER                                     finish a stopped job, sweep or experiment
  rltorch compare FOLDER... [metric=NAME] [out=FOLDER]      compare finished runs
  rltorch tune env=frozen_lake_8x8                          search the keys that are not set
  rltorch play FOLDER [episodes=N] [gif=PATH]               the policy on fresh episodes
  rltorch export FOLDER [out=FILE.py]                       the policy as a file that needs only NumPy
  tensorboard --logdir runs                                 look at the curves

In a checkout, `python train.py` is the same command. --cfg job prints the composed config,
and --hydra-help lists Hydra's flags.
"""


def compare(arguments: list[str]) -> None:
    words, folders, options = iter(arguments), [], {}
    for word in words:
        name, equals, value = word.removeprefix("--").partition("=")
        if name in ("metric", "out") and (equals or word.startswith("--")):
            options[name] = value if equals else next(words, "")
        else:
            folders.append(word)
    from rltorch.report import comparison

    out = os.path.expanduser(options.get("out") or paths.fresh("compare"))
    say(f"{comparison.compare(*folders, metric=options.get('metric'), out=out)}\nTables and figures: {out}")


def tune(arguments: list[str]) -> None:
    given = overrides.as_values(overrides.parse(arguments))
    groups.check_keys(given)
    if given.get("out") is None:
        given["out"] = str(paths.fresh("tune"))
    from rltorch.report.summary import table
    from rltorch.tuning.tune import run

    result, command = run(given, say, warn, progress=True)
    say(f"{table(result)}\nResults: {result.folder}\nTo repeat it:\n{command}")


def play(arguments: list[str]) -> None:
    folder, keys = _folder_and_keys("play", arguments)
    from rltorch.playing.play import play

    say(str(play(folder, **keys)))


def export(arguments: list[str]) -> None:
    folder, keys = _folder_and_keys("export", arguments)
    if unknown := sorted(keys.keys() - {"out", "setting", "run"}):
        raise UserError(f"export has no key {unknown[0]}. It takes out, setting and run.")
    from rltorch.api import load
    from rltorch.playing.play import chosen_run

    result = load(folder)
    policy = result.policy(*chosen_run(result, keys.get("setting"), keys.get("run")))
    beside = folder if folder.is_dir() else folder.parent
    say(f"Policy: {policy.export(keys.get('out') or beside / 'policy.py')}")


def _folder_and_keys(command: str, arguments: list[str]) -> tuple[Path, overrides.Values]:
    """The folder comes first, since the name of a sweep's job holds = too."""
    if not arguments:
        raise UserError(f"Name a run folder: rltorch {command} FOLDER.")
    folder = Path(arguments[0]).expanduser()
    if not folder.exists():
        raise UserError(f"{folder} does not exist. Name a run folder first: rltorch {command} FOLDER.")
    return folder, overrides.as_values(overrides.parse(arguments[1:]))


# Each takes the arguments after its name, and has a line in USAGE. Any other command line trains.
SUBCOMMANDS: dict[str, Callable[[list[str]], None]] = {"compare": compare, "tune": tune, "play": play, "export": export}


def main() -> None:
    arguments = sys.argv[1:]
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch then asks Linux for huge pages, which fill faster
    terminal.use_utf8()
    try:
        if {"-h", "--help"} & set(arguments):
            say(help_text())
        elif arguments and arguments[0] in SUBCOMMANDS:
            SUBCOMMANDS[arguments[0]](arguments[1:])
        else:
            hydra_app.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError as error:
        if hasattr(error, "__notes__"):  # from inside a job, and not from Hydra's printing
            raise
        terminal.silence(sys.stdout)
    except UserError as error:
        sys.exit("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
    except KeyboardInterrupt as stop:
        warn("\n".join([str(stop) or "Stopped.", *getattr(stop, "__notes__", ())]))
        sys.exit(130)
    gc.freeze()  # spares the exit a last collection, a fifth of a second with PyTorch loaded


def help_text() -> str:
    title, _, *keys, _ = (groups.CONF / "config.yaml").read_text(encoding="utf-8").split("\n\n")
    return "\n".join([USAGE, *_choices(), "", title.removeprefix("# "), "", "\n\n".join(keys)])


def _choices() -> Iterator[str]:
    for group in groups.GROUPS:
        described = list(plugins.described(group)) if group in plugins.HOMES else []
        others = sorted({*groups.options(group)} - {name for name, _, _ in described})
        yield f"{group}={' | '.join(others)}"
        for name, about, keys in described:
            yield f"{group + '=' + name:29} {about}"
            yield from (f"  {key}" for key in keys)
        if described:
            yield ""
