"""`make test-windows`: the modules built with MinGW, and run by Windows' Python under Wine."""

import shutil
import sys

import nanobind
import pytest

from tests.material import ROOT
from tests.platforms.tools import KEPT, PYPROJECT, UV, conda_python, run, take_the_tour

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(3600)]

VERSION = "{}.{}".format(*sys.version_info)  # CMake asks the Python that runs here for its version
COMPILER = "x86_64-w64-mingw32-g++-posix"
# Wine 8 lacks this library, without which no module that is written in Rust loads.
RANDOM_BYTES = b"""extern "C" int SystemFunction036(void*, unsigned long);
extern "C" __declspec(dllexport) int ProcessPrng(void* to, unsigned long long size) {
  return SystemFunction036(to, size) & 1;
}"""


def built(python):
    folder = KEPT / "mingw"
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_SYSTEM_NAME": "Windows",
        "CMAKE_CXX_COMPILER": COMPILER,
        "Python_EXECUTABLE": sys.executable,
        "Python_INCLUDE_DIR": python / "include",
        "Python_LIBRARY": python / f"libs/python{VERSION.replace('.', '')}.lib",
        "nanobind_DIR": nanobind.cmake_dir(),
        "NB_SUFFIX": ".pyd",
    }
    run("cmake", "-S", ROOT, "-B", folder, *(f"-D{k}={v}" for k, v in settings.items()))
    run("cmake", "--build", folder)
    return list(folder.glob("*.pyd"))


def test_the_tour_without_oniguruma(tour_folder, tmp_path):
    python, packages = conda_python(VERSION, "win-64"), tmp_path / "packages"
    needed = [one for one in PYPROJECT["project"]["dependencies"] if "oniguruma" not in one]
    target = ["--python-platform", "windows", "--python-version", VERSION, "--only-binary", ":all:"]
    run(*UV, "pip", "install", "--target", packages, *target, *needed)
    shutil.copytree(ROOT / "src/lexel", packages / "lexel", ignore=shutil.ignore_patterns("*.so"))
    for module in built(python):
        shutil.copy(module, packages / "lexel")
    run(
        COMPILER, "-shared", "-o", python / "bcryptprimitives.dll", "-xc++", "-", input=RANDOM_BYTES
    )
    wine = {
        "WINEPREFIX": str(tmp_path / "wine"),
        "WINEDEBUG": "-all",
        "PYTHONPATH": f"Z:{packages}",
    }
    wine["WINEDLLOVERRIDES"] = "ucrtbase=n,b"  # Wine's own lacks functions that NumPy calls
    take_the_tour(["wine", python / "python.exe"], tour_folder, **wine)
