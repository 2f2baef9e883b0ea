"""One fresh process of `benchmarks.shards`: files on disk to ids on disk, with one library.

    shard_entrants NAME TOKENIZER_FOLDER CORES [INPUT_FOLDER OUTPUT_FOLDER]...

It prints the seconds that the last pair of folders took. The peers have an environment of their
own, so each entrant imports what it needs.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SEPARATOR = b"\0\1\0"  # between the documents of tokie's plain text
_STEP = 16 << 20


def lexel(folder, cores):
    import lexel
    from lexel.corpus import shard

    tokenizer = lexel.load(f"{folder}/tokenizer.bin")
    return lambda files, out: shard(files, out, tokenizer, threads=cores, bos=False)


def gigatoken(folder, cores, write=True):
    import awkward
    import gigatoken

    tokenizer = gigatoken.Tokenizer(f"{folder}/tokenizer.json").backend

    def run(files, out):
        rows = tokenizer.encode_files(gigatoken.JsonlFileSource(files), parallel=cores > 1)
        if write:
            save([awkward.to_numpy(awkward.flatten(rows))], out)

    return run


def gigatoken_to_memory(folder, cores):
    return gigatoken(folder, cores, write=False)


def tokie(folder, cores):
    """Its reader takes neither JSON nor compression, so it is given the bare texts."""
    import tokie

    tokenizer = tokie.Tokenizer.from_json(f"{folder}/tokenizer.json")
    return lambda files, out: save([tokenizer.encode_files(files, SEPARATOR)[0]], out)


def fastokens(folder, cores):
    """It has no reader, so fast libraries read for it, with a file on each core."""
    import io

    import fastokens
    import orjson
    import zstandard
    from zlib_ng import gzip_ng

    tokenizer = fastokens.Tokenizer.from_file(f"{folder}/tokenizer.json")

    def encode(path):
        with (zstandard if path.endswith(".zst") else gzip_ng).open(path, "rb") as raw:
            file, batches = io.BufferedReader(raw, 1 << 20), []
            while lines := file.readlines(4 << 20):
                texts = [orjson.loads(line)["text"] for line in lines]
                batches.append(tokenizer.encode_batch_flat(texts, add_special_tokens=False)[0])
            return batches

    def run(files, out):
        with ThreadPoolExecutor(cores) as pool:
            save((ids for batches in pool.map(encode, files) for ids in batches), out)

    return run


def datatrove(folder, cores):
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer
    from datatrove.utils.logging import logger

    logger.remove()
    path, loaded = f"{folder}/tokenizer.json", {}

    def run(files, out):
        step = DocumentTokenizer(out, path, eos_token=None, shuffle_documents=False)
        vars(step).update(loaded)  # so that only the first call loads the tokenizer
        step.run(JsonlReader(os.path.dirname(files[0])).run())
        loaded["tokenizer"] = step.tokenizer
        next(Path(out).glob("*.ds")).rename(f"{out}/ids")

    return run


def save(arrays, out):
    """Write as Lexel does: sync, and free the pages, every so often."""
    os.mkdir(out)
    with open(f"{out}/ids", "wb", buffering=0) as file:
        for array in arrays:
            data = memoryview(array).cast("B")
            for start in range(0, len(data), _STEP):
                file.write(data[start : start + _STEP])
                os.fsync(file.fileno())
                if hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main(name, folder, cores, *folders):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(cores) :])
    run = globals()[name](folder, int(cores))
    for inputs, out in zip(folders[::2], folders[1::2], strict=True):
        start = time.perf_counter()
        run(sorted(map(str, Path(inputs).iterdir())), out)
    print(time.perf_counter() - start, flush=True)
    os._exit(0)  # some libraries take long to free their tables


if __name__ == "__main__":
    main(*sys.argv[1:])
