"""The command line. Nothing heavy is imported until the arguments have passed their checks."""

import gc
import os
import sys
from collections.abc import Callable, Iterator

from rltorch import hydra_app, terminal
from rltorch.config import groups, paths, plugins
from rltorch.errors import UserError
from rltorch.terminal import say, warn

USAGE = """Train tabular reinforcement learning on many seeds at once.

  rltorch algo=double_q                                     one job
  rltorch env=cliff_walking 'lr.alpha=[0.1,0.5]'            a grid, in one batch
  rltorch -m algo=q_learning,sarsa                          a sweep, and its comparison
  rltorch experiment=cliff                                  a figure from the literature
  rltorch resume=FOLDER                                     finish a stopped job, sweep or experiment
  rltorch compare FOLDER... [metric=NAME] [out=FOLDER]      compare finished runs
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


# Each takes the arguments after its name, and has a line in USAGE. Any other command line trains.
SUBCOMMANDS: dict[str, Callable[[list[str]], None]] = {"compare": compare}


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
