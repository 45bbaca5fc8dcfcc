"""Fails unless each dependency is installed at its lower bound: only then do tests prove it.

usage: python .ci/bounds.py EXTRA,EXTRA
"""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
declared = list(project["dependencies"])
for extra in sys.argv[1].split(","):
    declared += project["optional-dependencies"][extra]

unproved = []
for requirement in map(Requirement, declared):
    applies = requirement.marker is None or requirement.marker.evaluate()
    if applies and requirement.name != project["name"]:
        bounds = [Version(part.version) for part in requirement.specifier if part.operator == ">="]
        if bounds != [Version(installed := version(requirement.name))]:
            unproved.append(f"{requirement} is tested only from {installed}. Raise its bound.")
sys.exit("\n".join(unproved) or None)
