import pytest

from lexel import LexelError
from lexel.corpus.read.inputs import find_sources
from lexel.train.scores import usage_by_domain


def bytes_by_domain(tok, folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    usages = usage_by_domain([tok], find_sources(folder))
    return {domain: usage.bytes for domain, (usage,) in usages.items()}


def test_folders_whose_files_share_a_name_are_the_domains(built_in, tmp_path):
    texts = {"code/part-0.txt": "a", "code/part-1.txt": "bc", "prose/part-0.txt": "defg"}
    assert bytes_by_domain(built_in, tmp_path, texts) == {"code": 3, "prose": 4}


def test_an_empty_file_is_passed_over_unless_all_are(built_in, tmp_path):
    with pytest.raises(LexelError, match="no text to compare on"):
        bytes_by_domain(built_in, tmp_path, {"a.1.txt": "", "b.txt": "\n"})
    assert bytes_by_domain(built_in, tmp_path, {"a.2.txt": "xy"}) == {"a": 2}
