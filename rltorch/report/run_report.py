"""What a run folder holds for people: TensorBoard's events, CSV files, pictures and the summary."""

import json
from pathlib import Path

from rltorch.config.schema import Config
from rltorch.report import exports, pictures, summary, tables
from rltorch.report.board import Board
from rltorch.report.progress import Progress
from rltorch.results import storage
from rltorch.results.result import Result
from rltorch.results.snapshots import MAX_PICTURED

NAMES = ("curves.csv", "policy.csv", "summary.json", "pictures", "tensorboard")  # all that it writes


class RunReport:
    def __init__(self, path: Path, config: Config, identity: str = "") -> None:
        """`identity` is the environment's."""
        self.path, self.config = path, config
        self.board = Board(path / "tensorboard", config, identity)
        self.snapshots = 0  # how many have been drawn

    @property
    def written(self) -> dict[str, int]:
        """The last x of each curve that TensorBoard has."""
        return self.board.written

    def log(self, progress: Progress, last: bool = False) -> None:
        """Add to TensorBoard. Unless it is the `last` before the result, the latest grades go in its Text tab."""
        self.board.curves(progress)
        for snapshot in progress.snapshots:
            assert progress.outline is not None
            png = pictures.encode(pictures.of_snapshot(progress.outline, snapshot, progress.axis))
            self.board.picture(snapshot.setting, png, snapshot.x, progress.time_at(progress.axis, snapshot.x))
        self.snapshots += len(progress.snapshots)
        if not last and progress.ranking in progress.curves:
            self.board.text("summary", summary.so_far(self.config, progress), self.written[progress.ranking])
        self.board.flush()

    def write(self, result: Result) -> None:
        tables.write_csv(self.path / "curves.csv", exports.curve_rows(result))
        tables.write_csv(self.path / "policy.csv", exports.policy_rows(result))
        x = _last_x(result)
        self.board.finals(result)
        self.board.text("summary", summary.table(result), x)
        for setting, run in enumerate(self.board.runs[:MAX_PICTURED]):
            png = pictures.encode(pictures.of_setting(result, setting))
            self.board.picture(setting, png, x)
            with storage.writing(self.path / "pictures" / f"{run}.png") as file:
                file.write(png.data)
        self.board.flush()
        with storage.writing(self.path / "summary.json", text=True) as file:
            json.dump(exports.summary(result), file, indent=2, allow_nan=False)


def _last_x(result: Result) -> int:
    """How far training got, on the axis of its grades."""
    curves = result.step_curves.values()
    last = max((int(curve.x[-1]) for curve in curves), default=0)
    if result.steps and all(curve.axis == "step" for curve in curves):
        return max(last, int(result.metrics["steps"].nan_to_num().max()))
    return last if result.episode_return is None else max(last, result.episode_return.shape[-1])
