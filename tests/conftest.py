import os
import signal

import pytest
from hypothesis import settings

import lexel
from tests.material import SMOLLM3, hub_folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and our programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
