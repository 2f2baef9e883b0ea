import pytest

from tests.assistant.tiny import save_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, private_cache):
    """The folder of a tiny Llama. Copy it before changing it."""
    return save_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def llama_cpp():
    return pytest.importorskip("llama_cpp", reason="the llama extra is not installed")
