"""`make test-packages`: each way to install works outside the checkout, with no network."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.material import ROOT

pytestmark = pytest.mark.heavy


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def test_the_wheel_holds_types_and_data(dist):
    names = set(zipfile.ZipFile(next(dist.glob("*.whl"))).namelist())
    wanted = ["py.typed", "_kernel.pyi", "data/lexel-52k.bin", "pipeline/unicode.json"]
    wanted += ["data/lexel-52k-v2.bin", "_support/regex_trees/sets.json"]
    data = (ROOT / "src/lexel").glob("[tw]*/**/*.*")  # templates, styles and scripts
    wanted += [p.relative_to(ROOT / "src/lexel") for p in data if p.suffix != ".pyc"]
    assert {f"lexel/{name}" for name in wanted} <= names


@pytest.mark.parametrize("source", ["*.whl", "*.tar.gz", "git"])
def test_install(dist, environment, source, tmp_path):
    target = f"git+{ROOT.as_uri()}" if source == "git" else next(dist.glob(source))
    pip = [environment / "python", "-m", "pip", "--quiet"]
    run(*pip, "uninstall", "--yes", "lexel")
    assert not (environment / "lexel").exists()
    run(*pip, "install", "--no-compile", target)
    offline = {"PATH": os.defpath, "HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    lexel = shutil.which("lexel", path=environment)
    assert run(lexel, "encode", "--text", "2024", cwd=tmp_path, env=offline) == "2280\n"
    run(lexel, "gate", cwd=tmp_path, env=offline)
