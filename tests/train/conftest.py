import pytest

import lexel
from lexel.train import train
from tests.train.corpora import recipe_in


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(recipe_in(folder), folder / "out", threads=2)
    return folder / "out"


@pytest.fixture(scope="session")
def trained(trained_folder):
    return lexel.load(trained_folder / "tokenizer.bin")


@pytest.fixture(scope="session")
def built_in():
    return lexel.load("lexel-52k")
