"""llama.cpp's quantizer. It runs in a child process, because nothing else can interrupt it."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from lexel.errors import LexelError

# The types that need no importance matrix, which is made by running the model on sample text.
TYPES = (
    *("Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "IQ4_NL", "IQ4_XS", "Q4_0", "Q4_1", "Q4_K_S"),
    *("Q4_K_M", "Q5_0", "Q5_1", "Q5_K_S", "Q5_K_M", "Q6_K", "Q8_0"),
)
_PROGRESS = re.compile(r"\[ *(\d+)/ *(\d+)\]")
_ROW_BUFFER_BYTES = 256 << 20  # the default is 8 GiB


def quantize(
    source: Path, target: Path, kind: str, threads: int, progress: Callable[[int, int], None]
) -> None:
    # -P keeps this folder off the child's import path, where its modules could hide a library's.
    command = [sys.executable, "-P", __file__, str(source), str(target), kind, str(threads)]
    last = ""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as child:
        try:
            for line in child.stderr or ():
                last = line.strip() or last
                if match := _PROGRESS.match(line):
                    progress(int(match[1]), int(match[2]))
        except BaseException:
            child.kill()
            raise
    if child.returncode:
        raise LexelError(f"llama.cpp could not quantize the model to {kind} ({last})")


def _run(source: str, target: str, kind: str, threads: str) -> int:
    import llama_cpp

    llama_cpp.llama_log_set(llama_cpp.llama_log_callback(), None)  # null: all goes to stderr
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    settings.nthread = int(threads)
    settings.max_buf_size = _ROW_BUFFER_BYTES
    return int(llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(target), settings))


if __name__ == "__main__":
    sys.exit(_run(*sys.argv[1:]))
