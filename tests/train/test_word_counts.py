import gzip

import pytest

from lexel import LexelError
from lexel.train.word_counts import read_word_counts
from tests.corpus.samples import saved

FILES = {
    "cr.tsv": b'the\t1500\r"\t7\r',
    "quoted.tsv": b'"word"\t"count"\n"the"\t"1500"\n""""\t"7"\n',
    "floats.txt": b'the 1.5E+03\n" 7.0\n',
    "floats.json.gz": gzip.compress(b'{"the": 1500.0, "\\"": "7"}'),
}


@pytest.mark.parametrize("name", FILES)
def test_counts_as_other_programs_save_them(tmp_path, name):
    assert read_word_counts(saved(tmp_path / name, FILES[name])) == {"the": 1500, '"': 7}


@pytest.mark.parametrize("count", ["1.500", "1,500", "1.5", "1.25e1", "-1", "NaN"])
def test_a_count_that_may_be_no_whole_number_is_named(tmp_path, count):
    with pytest.raises(LexelError, match=f"line 2: the count of 'b' is '{count}'"):
        read_word_counts(saved(tmp_path / "a.tsv", f"a\t1\nb\t{count}\n".encode()))


def test_a_file_that_is_repeated_or_empty_gets_a_warning(tmp_path, caplog):
    path, empty = saved(tmp_path / "a.tsv", b"a\t1"), saved(tmp_path / "b.tsv", b"\n")
    assert read_word_counts([path, empty, path]) == {"a": 2}
    assert "a.tsv' more than once" in caplog.text and "gave no document" in caplog.text
