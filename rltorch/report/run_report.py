"""What a run folder holds for people: TensorBoard's events, CSV files, pictures and the summary."""

import io
import json
from pathlib import Path

from rltorch.config.schema import Config
from rltorch.report import pictures, summary, tables
from rltorch.report.board import Board
from rltorch.results import storage
from rltorch.results.curves import Curve
from rltorch.results.result import Result, setting_label

MAX_PICTURES = 32
NAMES = ("curves.csv", "policy.csv", "summary.json", "pictures", "tensorboard")  # all that it writes


class RunReport:
    def __init__(self, path: Path, config: Config) -> None:
        self.path, self.config, self.values = path, config, config.plain()
        labels = [setting_label(config.title(), self.values, setting) for setting in config.settings()]
        self.board = Board(path / "tensorboard", labels)

    @property
    def written(self) -> dict[str, int]:
        """The last x of each curve that TensorBoard has."""
        return self.board.written

    def log(self, curves: dict[str, Curve], targets: list[dict[str, float]]) -> None:
        truths = [target["start_value"] for target in targets if "start_value" in target]
        truths = truths if len(truths) == len(targets) else []
        if curves.keys() - self.board.written.keys():
            truth = truths and ("the policy's exact value" if self.config.algo.code.estimates == "policy" else "V*")
            names = [
                name
                for name in {**curves, **self.board.written}
                if name != "steps_per_second" and self.config.seeds > 1
            ]
            self.board.layout(names, truth or None, exploring=self.config.algo.code.estimates == "behaviour")
        self.board.curves(curves, truths)

    def write(self, result: Result) -> None:
        tables.write_csv(self.path / "curves.csv", summary.curve_rows(result))
        tables.write_csv(self.path / "policy.csv", summary.policy_rows(result))
        brief, report = summary.summary(result), summary.table(result)
        for k, setting in enumerate(brief["settings"]):
            png, size = io.BytesIO(), (0, 0)
            if k < MAX_PICTURES:
                picture = pictures.of_setting(result, k)
                picture.save(png, "png", compress_level=3)
                size = picture.size
                with storage.writing(self.path / "pictures" / f"{self.board.files[k].parent.name}.png") as file:
                    file.write(png.getvalue())
            finals = {
                name: figures["mean"] for name, figures in setting["metrics"].items() if figures["mean"] is not None
            }
            self.board.finish(
                k, self.values | setting["params"], finals, report if k == 0 else "", png.getvalue(), size
            )
        with storage.writing(self.path / "summary.json", text=True) as file:
            json.dump(brief, file, indent=2, allow_nan=False)
