import ctypes
import platform
import shutil

import pytest

import lexel
from tests.material import SMOLLM2, hub_folder

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


@pytest.fixture(scope="module", autouse=True)
def freed_memory_is_kept():
    """As in `make adapt-small`: mapping the logits anew takes half of a tiny model's step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    yield
    # glibc no longer adjusts the thresholds itself, so they get the values that it ends up with.
    libc.mallopt(M_MMAP_MAX, 65536)
    libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(M_TRIM_THRESHOLD, 64 << 20)
    libc.malloc_trim(0)


@pytest.fixture(scope="session")
def new(private_cache):
    return lexel.load("lexel-52k")


@pytest.fixture(scope="session")
def old(private_cache):
    return lexel.load(hub_folder(SMOLLM2))


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, new):
    """A model so small that it says nothing sensible."""
    import torch

    from lexel.adapt import networks

    torch.manual_seed(0)
    new.save_pretrained(folder := tmp_path_factory.mktemp("tiny"))
    networks.save(networks.tiny_model(folder, 32), new, folder)
    return folder


@pytest.fixture
def job(tmp_path, tiny_folder, new):
    """A stage that starts from its own copy of the tiny model."""
    import torch

    from lexel.adapt.recipe import Network
    from lexel.adapt.trainer import Job

    torch.manual_seed(0)
    start = shutil.copytree(tiny_folder, tmp_path / "start")
    return Job(start, tmp_path / "end", new, Network(precision="float32"), 0, print)
