"""Each check of Gate 0 fails on a vocabulary that breaks it."""

from dataclasses import replace

from lexel.definition import AddedToken, ByteLevel, Lowercase, Split
from lexel.pipeline import patterns
from lexel.tokenizer import from_definition, runtime_of
from lexel.train import run_gate


def with_rules(definition, **changes):
    return replace(definition, rules=replace(definition.rules, **changes))


def renamed(definition, old, new):
    added = definition.rules.added
    return with_rules(
        definition, added=tuple(replace(t, content=new) if t.content == old else t for t in added)
    )


def failures(definition, folder):
    runtime_of(from_definition(definition)).compiled.save(folder / "tokenizer.bin")
    checks = run_gate(folder / "tokenizer.bin")[1:]  # how fast it loads depends on the machine
    return {check.name.split()[0]: check.detail for check in checks if not check.passed}


def test_a_missing_tag(trained, tmp_path):
    found = failures(renamed(runtime_of(trained).definition, "<|chain:31|>", "<|x|>"), tmp_path)
    assert found == {"tags": "1 of 41 fail: <|chain:31|>"}


def test_integers_cut_in_threes(trained, tmp_path):
    pre_tokenizers = (Split(patterns.LLAMA3), ByteLevel())
    found = failures(
        with_rules(runtime_of(trained).definition, pre_tokenizers=pre_tokenizers), tmp_path
    )
    assert found == {"integers": "9,000 of 10,000 fail: 1000, 1001, 1002, ..."}


def test_an_operator_that_is_whole_only_when_alone(trained, tmp_path):
    model = runtime_of(trained).definition.model
    merges = tuple(pair for pair in model.merges if pair != tuple(b"=>"))
    found = failures(
        replace(runtime_of(trained).definition, model=replace(model, merges=merges)), tmp_path
    )
    assert list(found) == ["operators"] and "()=>{}" in found["operators"]


def test_a_normalizer_that_loses_text(trained, tmp_path):
    found = failures(
        with_rules(runtime_of(trained).definition, normalizers=(Lowercase(),)), tmp_path
    )
    assert "prose" in found["domain"]


def test_a_tag_that_should_be_rejected(trained, tmp_path):
    found = failures(
        renamed(runtime_of(trained).definition, "<|reserved:99|>", "<|chain:32|>"), tmp_path
    )
    assert found == {"D-CoT": "1 of 11 fail: accepts <TEMP_LOW>a<|chain:32|>"}


def test_an_added_token_that_no_exported_file_can_hold(trained, tmp_path):
    added = (*runtime_of(trained).rules.added, AddedToken(trained.vocab_size, "assistant"))
    assert list(failures(with_rules(runtime_of(trained).definition, added=added), tmp_path)) == [
        "exported"
    ]


def test_a_file_that_must_be_compiled_at_each_load(built_in, tmp_path, monkeypatch):
    built_in.save_pretrained(tmp_path)
    monkeypatch.setenv("LEXEL_CACHE", str(tmp_path / "tokenizer.json" / "unwritable"))
    monkeypatch.setattr("lexel.train.gate._LOADS", 1)
    assert [check.name for check in run_gate(tmp_path) if not check.passed] == [
        "loads in under 50 ms"
    ]
