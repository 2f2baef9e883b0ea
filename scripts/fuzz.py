"""Run the seeded tests of every parser and of the encoder on a kernel built with sanitizers.

`--rounds` multiplies the number of cases. This needs Linux and GCC.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nanobind

ROOT = Path(__file__).resolve().parent.parent

# For each build: its runtime, and the tests to run on it.
RUNS = {
    "address,undefined": (
        "libasan.so",
        [
            "tests/native",
            "tests/compiler/test_tokenizer_bin.py",
            "tests/compiler/automata",
            "tests/corpus/read/test_jsonl.py",
            "tests/models/test_unigram.py",
            "tests/test_reference.py::test_random_tokenizers_once_loaded",
            "tests/test_exactness.py::test_random_text",
            "tests/test_exactness.py::test_long_runs",
            "tests/test_exactness.py::test_any_bytes_round_trip",
            "tests/test_exactness.py::test_each_width_of_str_equals_its_bytes",
            "tests/test_exactness.py::test_offsets",
        ],
    ),
    "thread": (
        "libtsan.so",
        [
            "tests/test_processes.py::test_eight_threads_each_get_their_own_result",
            "tests/test_batch.py::test_any_number_of_threads",
            "tests/native/test_cuts.py::test_one_text_on_several_threads[1]",
        ],
    ),
}


def build(sanitizers: str) -> Path:
    """A folder that holds the package with its native modules sanitized."""
    folder = ROOT / "build" / sanitizers.replace(",", "-")
    settings = {
        "LEXEL_SANITIZE": sanitizers,
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    site = folder / "site"
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(ROOT / "src/lexel", site / "lexel", ignore=shutil.ignore_patterns("*.so"))
    for arguments in (
        ["-S", ROOT, "-B", folder, *options],
        ["--build", folder, "--parallel", str(os.cpu_count())],
        ["--install", folder, "--prefix", site],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    return site


def library(name: str) -> str:
    return subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()


def run(sanitizers: str, rounds: int) -> int:
    runtime, tests = RUNS[sanitizers]
    site = build(sanitizers)
    environment = {
        **os.environ,
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # Python frees little at exit
        "TSAN_OPTIONS": "halt_on_error=1",
        "LD_PRELOAD": f"{library(runtime)} {library('libstdc++.so')}",
        "LEXEL_FUZZ_ROUNDS": str(rounds),
        # With -S, an editable install cannot put its own kernel first.
        "PYTHONPATH": os.pathsep.join([str(site), *(p for p in sys.path if "site-packages" in p)]),
    }
    options = ["-q", "--capture=sys", "--timeout=0", "-m", "not heavy and not memory"]
    # ThreadSanitizer cannot work with all the address randomisation of recent kernels.
    python = ["setarch", "-R", sys.executable, "-S"]
    locate = [*python, "-c", "import lexel._kernel as kernel; print(kernel.__file__)"]
    if not subprocess.check_output(locate, env=environment, text=True).startswith(str(site)):
        raise SystemExit("another build of the kernel hides the sanitized one")
    command = [*python, "-m", "pytest", *options, *tests]
    print(f"Under -fsanitize={sanitizers}:", flush=True)
    return subprocess.call(command, cwd=ROOT, env=environment)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    rounds = parser.parse_args().rounds
    sys.exit(any(run(sanitizers, rounds) for sanitizers in RUNS))
