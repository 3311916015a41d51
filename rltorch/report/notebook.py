"""A result or a comparison in a notebook: its tables, its figure, and its curves as a DataFrame."""

import base64
import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rltorch.errors import UserError
from rltorch.report import figures, pooling, summary, tables
from rltorch.report.pooling import Entry
from rltorch.results.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_LINES = 12  # the best of a result's settings, if it has more


@dataclass(frozen=True)
class View:
    entries: list[Entry]
    drawn: list[Entry]  # those that a figure has room for
    metric: str
    blocks: list[str | tables.Rows]  # paragraphs and tables

    def curves(self) -> list[str]:
        return list(dict.fromkeys(name for entry in self.drawn for name in entry.result.curves))

    def default_curve(self) -> str | None:
        """The metric's, unless it was too costly to take more than once or twice. A solver has none."""
        known = self.curves()
        curves = [entry.result.curves.get(self.metric) for entry in self.drawn]
        is_sparse = all(len(curve.x) < 3 for curve in curves if curve)
        preferred = ("online_return", self.metric) if is_sparse else (self.metric, "online_return")
        return next((name for name in (*preferred, *known) if name in known), None)

    def plot(self, metric: str | Sequence[str] | None = None, smooth: int = 1, **axes: Any) -> figures.Inline:
        metric = metric or self.default_curve()
        if metric is None:
            return figures.draw([figures.Maps(self.drawn, axes=axes)])
        names = [metric] if isinstance(metric, str) else list(metric)
        if unknown := [name for name in names if name not in self.curves()]:
            raise UserError(f"There is no curve of {unknown[0]}. There are: {', '.join(self.curves()) or 'none'}.")
        if not isinstance(smooth, int) or smooth < 1:
            raise UserError(f"smooth={smooth} is not valid: it must be how many points to average, such as 10.")
        return figures.draw([figures.Curves(name, self.drawn, smooth=smooth, axes=axes) for name in names])

    def frame(self) -> "DataFrame":
        import pandas as pd  # only those who ask wait for it

        keys = pooling.varied([entry.params for entry in self.entries])
        columns = ["label", *keys, "metric", "seed", "axis", "x", "value"]
        parts = []
        for entry in self.entries:
            for name in entry.result.curves:
                if curve := entry.curve(name):
                    axis, x, y = curve
                    seed, point = np.nonzero(~np.isnan(y))
                    about = {"label": entry.label, **entry.params, "metric": name, "axis": axis}
                    values = {"seed": seed, "x": x[point], "value": y[seed, point].astype(np.float64)}
                    parts.append(pd.DataFrame(about | values).reindex(columns=columns))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    def html(self) -> str:
        parts = [
            f"<p>{html.escape(block)}</p>" if isinstance(block, str) else tables.html(block) for block in self.blocks
        ]
        png = base64.b64encode(self.plot()._repr_png_()).decode()
        parts.append(f'<img alt="{html.escape(self.metric)}" src="data:image/png;base64,{png}">')
        # These classes keep Jupyter from reading a label's dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def of_result(result: Result) -> View:
    entries, _ = pooling.pool([result])
    best = [result.settings[setting] for setting in result.ranked_settings()[:MAX_LINES]]
    drawn = [entry for entry in entries if entry.params in best]
    blocks = [*summary.lead(result), summary.rows(result), *summary.remarks(result)]
    return View(entries, drawn, result.headline, blocks)
