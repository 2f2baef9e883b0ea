from dataclasses import dataclass
from typing import Annotated

import msgspec
import pytest

from lexel._support.validation import validated
from lexel.errors import FormatError


@dataclass
class Settings:
    sizes: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]


def test_sound_settings_get_their_types():
    assert validated({"sizes": [1, 2]}, Settings) == Settings((1, 2))


@pytest.mark.parametrize(
    ("value", "place", "cause"),
    [
        ({"sizes": [1, -2]}, "a.toml: sizes[1]", "expected `int` >= 0"),
        ({"sizes": ["\ud800"]}, "a.toml", "holds half of a surrogate pair"),
        ({}, "a.toml", "object missing required field `sizes`"),
    ],
)
def test_a_mistake_is_named_by_its_key(value, place, cause):
    with pytest.raises(FormatError) as caught:
        validated(value, Settings, "a.toml")
    assert (caught.value.place, caught.value.cause) == (place, cause)
