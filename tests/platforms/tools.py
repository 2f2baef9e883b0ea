"""Making other Pythons and environments."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.material import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
KEPT = ROOT / "build/platforms"  # Pythons and build folders, so that a second run is quick
TOUR = Path(__file__).with_name("tour.py")
UV = [sys.executable, "-m", "uv", "--quiet"]
LOWEST, NEWEST = "3.11", "3.15"


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def conda_python(version, platform=None):
    """The folder of conda-forge's build."""
    folder = KEPT / f"python-{version}-{platform or 'here'}"
    if not folder.exists():
        target = ["--platform", platform] if platform else []
        run(
            "micromamba",
            "create",
            "-qy",
            "-p",
            folder,
            "-c",
            "conda-forge",
            *target,
            f"python={version}",
        )
    return folder


def take_the_tour(python, folder, **variables):
    variables = os.environ | {"LEXEL_CACHE": "cache", "HF_HUB_OFFLINE": "1", **variables}
    done = subprocess.run(
        [*python, TOUR], cwd=folder, env=variables, input=b"", capture_output=True
    )
    assert done.stdout.split() == [b"done"], done.stderr.decode(errors="replace")
