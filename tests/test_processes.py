"""Threads, forks, signals and memory."""

import random
import string
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import lexel
from lexel.tokenizer import runtime_of
from tests.random_text import random_texts


@pytest.fixture(scope="module")
def run(smollm3, tmp_path_factory):
    """Runs a script in which `tok` is SmolLM3's tokenizer, and gives what it prints."""
    path = tmp_path_factory.mktemp("processes") / "tokenizer.bin"
    runtime_of(smollm3).compiled.save(path)

    def run(script, timeout=300):
        start = f"import lexel, os, random; tok = lexel.load({str(path)!r})\nif True:"
        command = [sys.executable, "-W", "error", "-c", start + script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


def test_eight_threads_each_get_their_own_result(smollm3):
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(300)]
    texts = [" ".join(rng.choices(words, k=3000)) + text for text in random_texts(0, 12)]
    wanted = [smollm3.encode(text) for text in texts]
    tok = lexel.Tokenizer(
        runtime_of(smollm3).compiled, 4096
    )  # so small that they all write the same entries

    def work(number):
        limit = 2500 if number % 2 else None
        for turn in range(5):
            rows = [row[:limit] for row in wanted]
            assert [tok.encode(text, max_tokens=limit) for text in texts] == rows
            assert tok.encode_batch(texts, max_tokens=limit, threads=2).tolist() == rows
            assert tok.decode(wanted[number]) == texts[number]
            if turn == number:
                tok.clear_cache()
        return number

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == list(range(8))


def test_a_fork_after_a_threaded_batch(run):
    assert run("""
        texts = ["Hello, wonderfulness! " * 5000] * 20
        wanted = bytes(tok.encode_batch(texts, threads=4)._ids)
        if (child := os.fork()) == 0:
            os._exit(bytes(tok.encode_batch(texts, threads=4)._ids) != wanted)
        print(os.waitpid(child, 0)[1])
    """) == ["0"]


def test_a_fork_while_another_thread_makes_the_first_array(run):
    assert run("""
        import signal, sys, threading, time, warnings
        warnings.simplefilter("ignore")  # Python itself warns of a fork beside threads
        threading.Thread(target=tok.encode_fast, args=["Hi"]).start()
        while "numpy" not in sys.modules:
            time.sleep(0.001)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(tok.encode_fast("Hi").tolist() != [13347])
        print(os.waitpid(child, 0)[1])
    """) == ["0"]


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_batch_that_would_take_an_hour(run, threads):
    script = f"""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        texts = (bytes(random.choices(b"abcdefgh ", k=50_000)),) * 4_000_000
        kernel = lexel.tokenizer.runtime_of(tok).kernel
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            kernel.encode_batch(texts[:2_000_000], [], True, False, 20_000, {threads}, 0)
        except KeyboardInterrupt:
            print(*tok.encode("Hello"))
    """
    assert run(script, timeout=120) == ["9906"]


RESIDENT = """
        import mmap
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * mmap.PAGESIZE >> 20
        def fresh(size, word):
            letters = (b"abcdefghijklmnopqrstuvwxyz" * 10)[:256]
            text = bytearray(random.randbytes(size).translate(letters))
            text[::word] = b" " * len(text[::word])
            return bytes(text)
"""


@pytest.mark.memory
@pytest.mark.parametrize(
    ("megabytes", "word"), [(30, 1000), (50, 8), pytest.param(5000, 8, marks=pytest.mark.heavy)]
)
def test_memory_levels_off_on_ever_new_text(run, megabytes, word):
    script = f"""
        for done in range({megabytes}):
            tok.encode_batch([fresh(500_000, {word}), fresh(500_000, {word})])
            if done in (20, {megabytes} - 1):
                print(resident())
    """
    early, late = map(int, run(RESIDENT + script, timeout=600))
    assert late <= early + 8
    assert late < 120
