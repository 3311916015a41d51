"""TensorBoard events, with one run for each setting."""

import io
import math
import shutil
import textwrap
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary as summaries

from rltorch.config import paths
from rltorch.metrics.catalog import described
from rltorch.report import stats
from rltorch.results import storage
from rltorch.results.curves import Curve


def tag_of(name: str) -> str:
    return f"{described(name).group}/{name}"


class Board:
    """Starts afresh, so a resumed run that logs its whole past again has no point twice."""

    def __init__(self, root: Path, labels: list[str]) -> None:
        shutil.rmtree(root, ignore_errors=True)
        names = [paths.slug(label) for label in labels]
        names = names if len(set(names)) == len(names) else [f"{k}_{name}" for k, name in enumerate(names)]
        self.files = [root / name / f"events.out.tfevents.{time.time_ns() // 1000}" for name in names]
        self.written: dict[str, int] = {}  # each curve's last x
        for k in range(len(labels)):
            self.append(k, [Event(file_version="brain.Event:2")])

    def append(self, setting: int, events: Iterable[Any]) -> None:
        path, buffer = self.files[setting], io.BytesIO()
        for event in events:
            event.wall_time = time.time()
            RecordWriter(buffer).write(event.SerializeToString())
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "ab") as file:
                file.write(buffer.getvalue())
        except OSError as error:
            raise storage.write_error(path, error) from None

    def layout(self, names: Iterable[str], truth: str | None, exploring: bool) -> None:
        """The Custom Scalars tab: each curve in its band, and the start's value beside the truth."""
        charts: dict[str, dict[str, Any]] = defaultdict(dict)
        for n in names:
            charts[described(n).group][f"{n}, 95% interval"] = ["Margin", [tag_of(n), f"~ci_low/{n}", f"~ci_high/{n}"]]
        if truth:
            whose = " (the exploring policy's)" if exploring else ""
            charts = {
                "value at the start": {
                    f"estimate{whose} and {truth}": ["Multiline", ["grade/start_value", "grade/true_start_value"]]
                }
            } | charts
        self.append(
            0,
            [Event(summary=summaries.custom_scalars({group: members for group, members in charts.items() if members}))],
        )

    def curves(self, curves: dict[str, Curve], truths: list[float]) -> None:
        for k in range(len(self.files)):
            values: dict[int, list[Any]] = defaultdict(list)
            for name, curve in curves.items():
                for x, mean, low, high, n in zip(
                    curve.x.tolist(), *(part.tolist() for part in stats.interval(curve.y[k].numpy())), strict=True
                ):
                    scalars = {tag_of(name): mean} if math.isfinite(mean) else {}
                    scalars |= {f"~ci_low/{name}": low, f"~ci_high/{name}": high} if math.isfinite(low) else {}
                    scalars |= {"grade/true_start_value": truths[k]} if n and truths and name == "start_value" else {}
                    values[x] += [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
            self.append(k, [Event(step=x, summary=Summary(value=values[x])) for x in sorted(values) if values[x]])
        self.written |= {name: int(curve.x[-1]) for name, curve in curves.items()}

    def finish(
        self,
        setting: int,
        config: dict[str, Any],
        finals: dict[str, float],
        report: str,
        picture: bytes | None,
        size: tuple[int, int],
    ) -> None:
        hparams = {key: value if isinstance(value, int | float) else str(value)[:100] for key, value in config.items()}
        finals = {f"result/{name}": value for name, value in finals.items()}
        # Given no list of columns, the HParams tab gathers every job's keys and leads with those that differ.
        _, *session = summaries.hparams(hparams, finals)
        contents = [
            *session,
            Summary(value=[Summary.Value(tag=tag, simple_value=v) for tag, v in finals.items()]),
        ]
        # Indented Markdown is shown as it is.
        contents += [
            summaries.text(tag, textwrap.indent(words, "    "))
            for tag, words in {"summary": report, "config": yaml.safe_dump(config)}.items()
            if words
        ]
        if picture:
            image = Summary.Image(width=size[0], height=size[1], colorspace=3, encoded_image_string=picture)
            contents.append(Summary(value=[Summary.Value(tag="values and policy", image=image)]))
        self.append(setting, [Event(summary=content) for content in contents])
