import gc
import os
import signal
import sys

import pytest
from hypothesis import settings

import lexel
from tests.material import SMOLLM3, hub_folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and our programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# As in the command line. At the default, collecting takes half the time of reading a vocabulary.
gc.set_threshold(100_000)


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """Spare each collection the libraries and vocabularies that earlier files have loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could tell. The programs that tests start still call the real `fsync`."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":  # other systems have rules of their own for what can be synced
            patch.setattr(os, "fsync", os.fstat)  # a closed descriptor still fails
        yield


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep compiled tokenizers out of the user's cache folder."""
    os.environ["LEXEL_CACHE"] = str(tmp_path_factory.mktemp("lexel-cache"))
    os.environ.pop("LEXEL_TOKENIZER", None)


@pytest.fixture(scope="session")
def smollm3(private_cache):
    return lexel.load(hub_folder(SMOLLM3))


@pytest.fixture(scope="session")
def smollm3_reference():
    import tokenizers

    return tokenizers.Tokenizer.from_file(str(hub_folder(SMOLLM3) / "tokenizer.json"))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A mock in place of the hub, with an empty cache."""
    from tests.formats.mock_hub import mock_hub

    with mock_hub(tmp_path, monkeypatch) as server:
        yield server
