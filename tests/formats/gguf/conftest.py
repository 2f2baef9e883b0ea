import pytest

import lexel
from tests.formats.gguf.gguf_files import write_gguf


@pytest.fixture
def load(tmp_path):
    def write_and_load(keys, architecture="llama", **options):
        return lexel.load(write_gguf(tmp_path / "model.gguf", keys, architecture), **options)

    return write_and_load
