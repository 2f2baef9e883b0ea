"""The one loader of transformers models, as the assistant and as `lexel adapt` call it."""

import json
import shutil

import pytest

from lexel.assistant import open_model
from lexel.errors import FormatError


def load_to_adapt(folder):
    from lexel.adapt import networks

    return networks.load(folder, "auto")


@pytest.fixture(params=[open_model, load_to_adapt])
def load(request):
    return request.param


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "copy")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"num_hidden_layers": 5}, r"the weights lack model\.layers\.4"),
        ({"intermediate_size": 32}, r"down_proj.weight has the shape \(64, 96\); .* \(64, 32\)"),
        ({"model_type": "unheard_of"}, "cannot load it .*unheard_of"),
    ],
)
def test_a_config_that_does_not_fit_is_one_quiet_line(load, folder, capfd, change, cause):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    capfd.readouterr()
    with pytest.raises(FormatError, match=cause) as caught:
        load(folder)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_pickled_weights_are_never_read(load, folder):
    import torch
    from safetensors.torch import load_file

    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(FormatError, match="cannot load it"):
        load(folder)
