import pytest

import lexel
from tests.material import SMOLLM2, hub_folder


@pytest.fixture(scope="session")
def new(private_cache):
    return lexel.load("lexel-52k")


@pytest.fixture(scope="session")
def old(private_cache):
    return lexel.load(hub_folder(SMOLLM2))


@pytest.fixture
def job(tmp_path, new):
    """A stage that starts from a model so small that it says nothing sensible."""
    import torch

    from lexel.adapt import networks
    from lexel.adapt.recipe import Network
    from lexel.adapt.trainer import Job

    torch.manual_seed(0)
    new.save_pretrained(start := tmp_path / "start")
    networks.save(networks.tiny_model(start, 32), new, start)
    return Job(start, tmp_path / "end", new, Network(precision="float32"), 0, print)
