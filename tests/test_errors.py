import pickle

import pytest

from lexel.errors import InputError, MissingExtraError, NotFoundError, located, with_option_names


@pytest.mark.parametrize("kind", [InputError, NotFoundError, MissingExtraError])
def test_a_message_follows_its_fields(kind):
    error = kind('no field "text"', place="line 2", option="read_as", suggestion="{lines}")
    assert str(error) == 'line 2: no field "text"; try --read-as {lines}'
    error = with_option_names(located(error, "a.jsonl"), field="x", read_as="cpt.read_as = {}")
    wanted = 'a.jsonl: line 2: no field "text"; try cpt.read_as = {lines}'
    for one in (error, pickle.loads(pickle.dumps(error))):
        assert (type(one), str(one), one.cause) == (kind, wanted, 'no field "text"')
