"""One episode of a Gymnasium environment as a GIF."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from gymnasium.error import DependencyNotInstalled
from PIL import Image

from rltorch.envs.gym.instance import Instance
from rltorch.errors import UserError
from rltorch.playing import episodes
from rltorch.results import storage

MOST_STEPS = 500
LAST_FRAME_MS = 1000
HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}


class CannotRender(UserError):
    pass


def renders(env: Instance) -> bool:
    return "rgb_array" in env.env.metadata.get("render_modes", ())


@contextmanager
def _headless() -> Iterator[None]:
    """Or else pygame complains on a machine with no screen or sound card."""
    added = HEADLESS.keys() - os.environ.keys()
    os.environ.update({name: HEADLESS[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@_headless()
def record(env: Instance, choose: episodes.Chooser, seed: int, path: Path) -> None:
    env.env.unwrapped.render_mode = "rgb_array"
    steps = islice(episodes.real(env, choose, env.reset(seed)), MOST_STEPS)
    try:
        frames = [
            Image.fromarray(env.env.render()).quantize(method=Image.Quantize.FASTOCTREE) for _ in chain([0], steps)
        ]
    except (DependencyNotInstalled, ModuleNotFoundError) as error:
        cure = "Install the extra: pip install '.[render]'." if "pygame" in str(error) else "Install it."
        missing = "pygame" if "pygame" in str(error) else str(error)
        raise CannotRender(f"A GIF needs what is missing here: {missing}. {cure}") from None
    each = max(20, 1000 // (env.env.metadata.get("render_fps") or 10))  # browsers slow down anything quicker
    durations = [each] * (len(frames) - 1) + [LAST_FRAME_MS]
    with storage.writing(path) as file:
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
