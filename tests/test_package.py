import tomllib

from helpers import ROOT

import rltorch
from rltorch.agents import parts


def test_a_wheel_holds_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "rltorch").rglob("__init__.py")}
    assert set(listed) == found | {"rltorch.conf"}


def test_every_public_name_is_there_and_so_is_every_part_of_an_agent():
    assert all(hasattr(rltorch, name) for name in rltorch.__all__)
    assert set(parts.__all__) <= set(rltorch.__all__)
