import random

import numpy as np

from lexel.corpus.shards import dedup


def test_seen_is_a_set(monkeypatch):
    monkeypatch.setattr(dedup, "_LEAST_CAP", 50)
    rng = random.Random(0)
    # NumPy ignores a string's trailing zeros, so these have many.
    pool = [bytes(rng.choices([0, 0, 0, 1, 255], k=16)) for _ in range(5000)] + [bytes(16)] * 9
    seen, known = dedup.Seen(), set()
    for _ in range(300):
        digests, expected = rng.choices(pool, k=rng.randrange(60)), []
        for digest in digests:
            expected.append(digest not in known)
            known.add(digest)
        assert seen.admit(np.frombuffer(b"".join(digests), dedup.DIGEST)).tolist() == expected
    assert sum(run.nbytes for run in seen._runs) == 16 * len(known)
    assert len(seen._runs) < 60
