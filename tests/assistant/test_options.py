import json
from decimal import Decimal

import numpy as np
import pytest

from lexel.assistant import Options
from lexel.assistant.model_files import folder_sampling
from lexel.errors import FormatError, InputError


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("temperature", -1, InputError),
        ("temperature", float("nan"), InputError),
        ("top_p", 1.5, InputError),
        ("max_tokens", 0, InputError),
        ("thinking", "maybe", InputError),
        ("stop", [""], InputError),
        ("stop", ["x"] * 33, InputError),
        ("thinking", None, InputError),
        ("seed", 2**64, InputError),
        ("seed", -(2**63) - 1, InputError),
        ("top_p", "1", TypeError),
        ("top_p", Decimal(1), TypeError),
        ("tool_choice", None, TypeError),
        ("max_tokens", 1.5, TypeError),
        ("seed", True, TypeError),
        ("stop", [1], TypeError),
    ],
)
def test_bad_options_are_named(name, value, error):
    with pytest.raises(error, match=name):
        Options(**{name: value})


def test_unusual_values_that_work_are_accepted():
    options = Options(temperature=np.float64(0.5), seed=2**64 - 1, max_tokens=10**30, stop="end")
    assert (options.temperature, options.stop) == (0.5, ("end",))
    assert Options(stop=iter(["a", "b"]), thinking_budget=None).stop == ("a", "b")


@pytest.mark.parametrize("setting", [{"top_p": 2}, {"top_k": 1.5}, {"temperature": "hot"}])
def test_a_bad_default_is_named_with_its_file(tmp_path, setting):
    (tmp_path / "generation_config.json").write_text(json.dumps(setting | {"do_sample": True}))
    with pytest.raises(FormatError, match=rf"generation_config\.json: {next(iter(setting))}: "):
        folder_sampling(tmp_path)
