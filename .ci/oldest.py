"""Print the oldest version that pyproject.toml allows of each dependency but torch, as a requirements file."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirement in map(Requirement, project["dependencies"]):
    applies = requirement.marker is None or requirement.marker.evaluate()
    if applies and requirement.name != "torch":  # its older wheels bring several GB of CUDA libraries
        (lowest,) = (bound.version for bound in requirement.specifier if bound.operator == ">=")
        print(f"{requirement.name}=={lowest}")
