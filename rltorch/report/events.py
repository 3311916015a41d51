"""TensorBoard's event files, and the kinds of summary that go in them."""

import io
import math
import os
import re
import shutil
import textwrap
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as layout_metadata
from tensorboard.plugins.hparams import summary_v2 as hparams_summary
from tensorboard.plugins.text import summary_v2 as text_summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util import tensor_util

from rltorch.results import storage


class Band(NamedTuple):
    """The tags of a line and of its edges."""

    line: str
    low: str
    high: str


Chart = Band | list[str]  # or else the tags of plain lines


class EventFile:
    """One of TensorBoard's runs, begun afresh: a resumed job logs its whole past again.

    An open page stalls if the file that it is reading vanishes. It moves on from one that has been emptied, and
    forgets what it had read when it meets another START.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"events.out.tfevents.{time.time_ns() // 1000}"
        self.earlier = list(folder.glob("events.out.tfevents.*"))
        self.pending = io.BytesIO()
        start = SessionLog(status=SessionLog.START)
        self.add([Event(wall_time=time.time(), file_version="brain.Event:2"), Event(session_log=start)])

    def add(self, events: Iterable[Any]) -> None:
        writer = RecordWriter(self.pending)
        for each in events:
            writer.write(each.SerializeToString())

    def flush(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            while self.earlier:
                os.truncate(self.earlier.pop(), 0)
            with open(self.path, "ab") as file:
                file.write(self.pending.getvalue())
        except OSError as error:
            raise storage.write_error(self.path, error) from None
        self.pending = io.BytesIO()


def remove_other_runs(root: Path, names: list[str]) -> None:
    for folder in {path.parent for path in root.glob("*/events.out.tfevents.*")} - {root / name for name in names}:
        shutil.rmtree(folder, ignore_errors=True)


def event(summary: Any, step: int = 0, when: float | None = None) -> Any:
    return Event(wall_time=when or time.time(), step=step, summary=summary)


def scalars(values: Mapping[str, float]) -> Any:
    """Those that a chart can show."""
    return Summary(value=[Summary.Value(tag=tag, simple_value=y) for tag, y in values.items() if math.isfinite(y)])


def text(tag: str, words: str) -> Any:
    return text_summary.text_pb(tag, textwrap.indent(words, "    "))  # indented Markdown is shown as it is


def image(tag: str, png: bytes, size: tuple[int, int]) -> Any:
    picture = Summary.Image(width=size[0], height=size[1], colorspace=3, encoded_image_string=png)
    return Summary(value=[Summary.Value(tag=tag, image=picture)])


def hparams(values: Mapping[str, Any], run: str) -> Any:
    """Given no list of columns, the HParams tab gathers every job's keys and leads with those that differ."""
    plain = {key: value if isinstance(value, int | float) else str(value)[:100] for key, value in values.items()}
    return hparams_summary.hparams_pb(plain, trial_id=run)


def layout(sections: Mapping[str, Mapping[str, Chart]]) -> Any:
    """For the Custom Scalars tab, which merges the layouts of all runs."""
    page = layout_pb2.Layout()
    for section, charts in sections.items():
        category = page.category.add(title=section)
        bands = {title: chart for title, chart in charts.items() if isinstance(chart, Band)}
        for title, tags in charts.items():
            if title not in bands:
                category.chart.add(title=title).multiline.tag.extend(f"^{re.escape(tag)}$" for tag in tags)
        for title, band in reversed(bands.items()):  # the page shows the last band first
            category.chart.add(title=title).margin.series.add(value=band.line, lower=band.low, upper=band.high)
    value = Summary.Value(
        tag=layout_metadata.CONFIG_SUMMARY_TAG,
        metadata=layout_metadata.create_summary_metadata(),
        tensor=tensor_util.make_tensor_proto(page.SerializeToString()),
    )
    return Summary(value=[value])
