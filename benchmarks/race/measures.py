"""What is timed. Each measure gives an amount, and a digest of the result to check it by.

Inputs are files of marshalled lists, so that no str arrives with its UTF-8 form ready-made.
"""

import gc
import hashlib
import marshal
import time
from pathlib import Path

import numpy

MAX_TOKENS = 512
_STREAM_BATCH, _STREAM_WARM_SHARE = 256, 0.6
# Two words, repeated: enough to finish lazy imports and start threads, and no use to a cache.
_WARM_UP = "warm up " * 512

# Outside a stream nothing is freed, so no clock pays for that and no later row reuses the pages.
_results = []


def read(path):
    return marshal.loads(Path(path).read_bytes())


def digest(rows):
    state = hashlib.sha256()
    for row in rows:
        state.update(b"%d:" % len(row) + numpy.asarray(row, "<u4").tobytes())
    return state.hexdigest()


def _timed(call, *arguments, **options):
    gc.disable()
    began = time.perf_counter()
    result = call(*arguments, **options)
    seconds = time.perf_counter() - began
    _results.append(result)
    return seconds, result


def batch(library, path):
    library.encode_batch([_WARM_UP] * 64)
    seconds, result = _timed(library.encode_batch, read(path))
    return seconds, digest(library.unpack(result))


def threaded_batch(library, path):
    # gigatoken sets up its threads' tables only once it sees megabytes.
    _results.append(library.encode_batch([_WARM_UP] * 1024))
    return batch(library, path)


def stream_of(documents):
    """The batches that pass before the clock starts, and those that are timed."""
    batches = [documents[at : at + _STREAM_BATCH] for at in range(0, len(documents), _STREAM_BATCH)]
    ends = numpy.cumsum([sum(map(len, batch)) for batch in batches])
    warm = min(numpy.searchsorted(ends, _STREAM_WARM_SHARE * ends[-1]) + 1, len(batches) - 1)
    return batches[:warm], batches[warm:]


def stream(library, path):
    """As in a real job, each result is dropped when the next has come."""
    warm, timed = stream_of(read(path))
    for texts in warm:
        result = library.encode_batch(texts)
    gc.disable()
    seconds, rows = 0.0, []
    for texts in timed:
        began = time.perf_counter()
        result = library.encode_batch(texts)
        seconds += time.perf_counter() - began
        rows += (numpy.array(row, "<u4") for row in library.unpack(result))
    return seconds, digest(rows)


def calls(library, path):
    seconds, rows = _timed(list, map(library.encode, read(path)))
    return seconds, digest(rows)


def worst(library, path):
    times, rows = zip(*(_timed(library.encode, text) for text in read(path)), strict=True)
    return max(times), digest(rows)


def decode(library, path):
    seconds, text = _timed(library.decode, read(path))
    return seconds, hashlib.sha256(text.encode()).hexdigest()


def offsets(library, path):
    library.encode_with_offsets(_WARM_UP)
    seconds, (ids, spans) = _timed(library.encode_with_offsets, *read(path))
    return seconds, digest([ids, spans])


def array(library, path):
    library.tokenizer.encode_fast(_WARM_UP)
    seconds, _ = _timed(library.tokenizer.encode_fast, *read(path))
    return seconds, None


def first_ids(library, path):
    seconds, _ = _timed(library.tokenizer.encode, *read(path), max_tokens=MAX_TOKENS)
    return seconds, None


def memory(library, path):
    """Resident bytes after encoding a series of batches, none of which is kept."""
    with open(path, "rb") as file:
        while size := int.from_bytes(file.read(8)):
            library.encode_batch(marshal.loads(file.read(size)))
    gc.collect()
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024, None


def memcpy():
    """MB/s when copying into pages that are mapped already, and into fresh ones."""
    source = b"x" * (64 << 20)
    target = memoryview(bytearray(source))
    warm = min(_timed(target.__setitem__, slice(None), source)[0] for _ in range(3))
    fresh = min(_timed(bytearray, source)[0] for _ in range(3))
    _results.clear()
    return {"warm": len(source) / warm / 1e6, "fresh": len(source) / fresh / 1e6}
