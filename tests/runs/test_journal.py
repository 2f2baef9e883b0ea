import shutil
from string import ascii_lowercase

import pytest

from lexel import LexelError
from lexel.adapt.examples import Rollout, read_rollouts
from lexel.runs.journal import Outcome, open_journal, read_record
from tests.material import ROOT


def run(out, *, fingerprint="f1", rate=1, stop_in=None):
    """Three stages. It gives the names of those that did their work."""
    done = []

    def work(name, folder):
        (folder / "weights").write_text(name)
        if name == stop_in:
            raise KeyboardInterrupt
        done.append(name)
        return Outcome(name)

    with open_journal(out, fingerprint, lambda line: None) as journal:
        for name, settings in {"a": {}, "b": {"b.rate": rate}, "c": {}}.items():
            journal.run(name, settings, lambda folder, name=name: work(name, folder))
    return done


def test_a_stopped_run_leaves_whole_stages_and_resumes_after_them(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, stop_in="b")
    assert {path.name for path in (tmp_path / "stages").iterdir()} - {".lock"} == {"a"}
    assert run(tmp_path) == ["b", "c"]
    assert run(tmp_path) == []


def test_another_tokenizer_is_refused_by_any_stage_that_is_left(tmp_path):
    run(tmp_path)
    shutil.rmtree(tmp_path / "stages/a")
    with pytest.raises(LexelError, match=r"another tokenizer \(fingerprint f1, not f2\)"):
        run(tmp_path, fingerprint="f2")
    assert not (tmp_path / "stages/a").exists()


def test_changed_settings_are_refused_until_the_stage_is_deleted(tmp_path):
    run(tmp_path)
    with pytest.raises(LexelError, match=r"b was made with b\.rate = 1, not 2"):
        run(tmp_path, rate=2)
    shutil.rmtree(tmp_path / "stages/b")
    assert run(tmp_path, rate=2) == ["b", "c"]


def test_of_several_changed_settings_the_first_by_name_is_given(tmp_path):
    def run_with(value):
        with open_journal(tmp_path, "f1", print) as journal:
            journal.run("a", dict.fromkeys(reversed(ascii_lowercase), value), lambda _: Outcome(""))

    run_with(1)
    with pytest.raises(LexelError, match="made with a = 1, not 2"):
        run_with(2)


@pytest.mark.parametrize("content", ["[]", "{}", '{"version": 1}', '{"version": 2}', "{", "7"])
def test_a_damaged_record_is_named(tmp_path, content):
    run(tmp_path)
    (tmp_path / "stages/b/stage.json").write_text(content)
    with pytest.raises(LexelError, match=r"b.stage\.json"):
        run(tmp_path)


def test_a_file_that_a_stage_cannot_read_is_named(tmp_path):
    with (
        open_journal(tmp_path, "f1", print) as journal,
        pytest.raises(LexelError, match=r"the stage a stopped: .*absent\.bin"),
    ):
        journal.run("a", {}, lambda folder: (tmp_path / "absent.bin").read_bytes())


def test_one_run_at_a_time(tmp_path):
    with open_journal(tmp_path, "f1", print), pytest.raises(LexelError, match="another process"):
        run(tmp_path)


def test_a_stored_stage_of_version_1_opens():
    record = read_record(folder := ROOT / "tests/stored/adapt-stage-v1")
    assert record.settings["grpo.gamma"] == 0.5
    assert record.outcome.curves == {"reward": [0.7]}
    assert read_rollouts(folder, record.fingerprint)[0] == Rollout([1, 2], [3, 4], True, True, True)
    with pytest.raises(LexelError, match="another tokenizer"):
        read_rollouts(folder, "another")
