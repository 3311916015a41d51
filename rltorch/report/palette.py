"""The colour and the dash of each line in a figure."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from rltorch.config.groups import CONF
from rltorch.report.pooling import Entry

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]  # Okabe and Ito's
MORE_COLOURS = ["#332288", "#882255", "#117733", "#999933", "#AA4499", "#44AA99", "#CC6677", "#661100"]  # from Tol
COMMONEST = yaml.safe_load((CONF / "colours.yaml").read_text("utf-8"))
DASHES = ["-", "--", ":", "-.", (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1))]


def colour(algorithm: str) -> str:
    """The same in every figure."""
    if algorithm in COMMONEST:
        return COLOURS[COMMONEST.index(algorithm)]
    return MORE_COLOURS[zlib.crc32(algorithm.encode()) % len(MORE_COLOURS)]


def styles(entries: Sequence[Entry]) -> Iterator[dict[str, Any]]:
    """For a line of each. Colours tell algorithms apart, or else the settings of the only one. Dashes do the rest."""
    configs = [entry.result.config for entry in entries]
    algorithms = [config.get("algo.bootstrap") or config["algo.name"] for config in configs]
    colours = [colour(algorithm) for algorithm in algorithms]
    if len(set(algorithms)) == 1:
        cycle = list(dict.fromkeys([colours[0], *COLOURS]))
        colours = [cycle[k % len(cycle)] for k in range(len(entries))]
    uses: Counter[str] = Counter()
    for each in colours:
        yield {"color": each, "linestyle": DASHES[uses[each] % len(DASHES)]}
        uses[each] += 1
