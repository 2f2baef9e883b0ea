"""`make test-versions`: the lowest and the newest Python, and the lowest dependencies."""

import subprocess

import pytest

from tests.material import ROOT
from tests.platforms.tools import (
    KEPT,
    LOWEST,
    NEWEST,
    PYPROJECT,
    UV,
    conda_python,
    run,
    take_the_tour,
)

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(3600)]

PLATFORMS = [
    f"{cpu}-{os}" for cpu in ("x86_64", "aarch64") for os in ("manylinux_2_28", "apple-darwin")
]
PLATFORMS.append("x86_64-pc-windows-msvc")
TEST_TOOLS = ["pytest", "pytest-timeout", "hypothesis", "psutil", "zstandard"]
TEST_TOOLS.append("tokenizers>=0.23,<0.24")
# For the required dependencies, and for each extra, the tests that use them.
TESTS = {
    "": [
        *("formats/test_resolver.py", "formats/test_cache.py", "cli/test_main.py"),
        *("cli/test_text_commands.py", "support/test_validation.py", "corpus/read"),
        *("corpus/shards/test_dedup.py", "corpus/shards/test_remote_journal.py"),
        "corpus/shards/test_command.py",
    ],
    "train": ["train/test_stages.py"],
    "ray": ["corpus/engines/test_ray.py"],
    "torch": ["assistant/backends/test_pytorch.py"],
    "serve": ["web/api", "web/test_access_control.py", "web/test_database.py"],
    "voice": ["assistant/voice"],
    "adapt": ["adapt"],
    "transformers": ["compat/test_transformers.py"],
    "guidance": ["integrations/test_llguidance.py"],
}


def environment(folder, version, resolution, *extras):
    """The Python of a new environment with Lexel, which is built with that resolution too."""
    python = folder / "bin/python"
    run(*UV, "venv", "--python", conda_python(version) / "bin/python", folder)
    install = [*UV, "pip", "install", "--python", python, "--resolution", resolution]
    run(*install, *PYPROJECT["build-system"]["requires"])
    run(*install, "--no-deps", "--no-build-isolation", f"-Cbuild-dir={KEPT}/build-{version}", ROOT)
    run(*install, "-r", ROOT / "pyproject.toml", *(f"--extra={extra}" for extra in extras))
    return python


def run_tests(python, names, *tools):
    """The tools for testing may move none of the versions that are there."""
    pins = python.with_name("pins.txt")
    frozen = subprocess.check_output([*UV[:-1], "pip", "freeze", "--python", python], text=True)
    pins.write_text("".join(f"{line}\n" for line in frozen.splitlines() if "==" in line))
    run(*UV, "pip", "install", "--python", python, "-c", pins, *TEST_TOOLS, *tools)
    run(python, "-m", "pytest", "-q", "--tb=short", *(f"tests/{name}" for name in names), cwd=ROOT)


def test_the_project_claims_just_these_pythons():
    project = PYPROJECT["project"]
    assert project["requires-python"] == f">={LOWEST}"
    assert project["classifiers"][-1].endswith(f"Python :: {NEWEST}")


@pytest.mark.parametrize("version", [LOWEST, NEWEST])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_required_dependency_has_a_wheel(platform, version):
    target = ["--python-platform", platform, "--python-version", version, "--only-binary", ":all:"]
    run(*UV, "pip", "compile", ROOT / "pyproject.toml", *target, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize(
    ("version", "resolution"), [(LOWEST, "lowest-direct"), (NEWEST, "highest")]
)
def test_the_required_dependencies(tmp_path, tour_folder, version, resolution):
    python = environment(tmp_path / "venv", version, resolution)
    take_the_tour([python], tour_folder)
    run_tests(python, TESTS[""])


@pytest.mark.parametrize("together", ["transformers guidance", "train ray torch serve voice adapt"])
def test_the_lowest_extras(tmp_path, together):
    extras = together.split()
    python = environment(tmp_path / "venv", LOWEST, "lowest-direct", *extras)
    tools = ["openai", "gguf", "playwright", "setuptools"]  # the last is one that `venv` installs
    run_tests(python, [name for extra in extras for name in TESTS[extra]], *tools)
