"""The lenient schema. The strict one is compared with transformers' in the tests of `compat`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import pytest

from lexel.chat.tool_schema import tool_schema
from lexel.errors import InputError


def test_a_lenient_schema_needs_no_docstring_and_no_hints():
    def total(rows: Sequence[Mapping[str, Annotated[int, "x"]]], how: Literal[1] | None, note=""):
        pass

    row = {"type": "object", "additionalProperties": {"type": "integer"}}
    how = {"anyOf": [{"enum": [1]}, {"type": "null"}]}
    properties = {"rows": {"type": "array", "items": row}, "how": how, "note": {}}
    parameters = {"type": "object", "properties": properties, "required": ["rows", "how"]}
    expected = {"name": "total", "description": "", "parameters": parameters}
    assert tool_schema(total, lenient=True)["function"] == expected


def test_a_lenient_schema_refuses_what_no_call_could_give():
    def pair(both: tuple[int, int]):
        pass

    for function in (pair, lambda *both: None):
        with pytest.raises(InputError, match="the parameter both of the tool"):
            tool_schema(function, lenient=True)
