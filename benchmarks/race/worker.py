"""One fresh process: load a library, then take the measurements named on the command line.

    worker LIBRARY FOLDER CORES [MEASURE INPUT]...

Each measurement prints a line of JSON as it ends, so a crash loses only its own.
"""

import os
import sys
import time

from benchmarks.race import libraries

GREETING = "Hello, world!"


def main(name, folder, cores, *jobs):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(cores) :])
    began = time.perf_counter()
    library = getattr(libraries, name)(folder, int(cores))
    ids = library.encode(GREETING)
    startup = time.perf_counter() - began

    # Only now, or a library would find part of its own imports done.
    import json

    from benchmarks.race import measures

    for measure, path in zip(jobs[::2], jobs[1::2], strict=True):
        if measure == "startup":
            amount, digest = startup, measures.digest([ids])
        else:
            amount, digest = getattr(measures, measure)(library, path)
        print(json.dumps([amount, digest]), flush=True)
    os._exit(0)  # some libraries take long to free their tables


if __name__ == "__main__":
    main(*sys.argv[1:])
