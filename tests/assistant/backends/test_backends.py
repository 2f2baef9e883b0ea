"""Both back ends, on real networks."""

import json
import shutil
import threading

import pytest

import lexel
from lexel.assistant import Assistant, Options, convert, model_files, open_model
from lexel.assistant.model_files import DEFAULT_MODEL
from lexel.errors import FormatError, InputError, NotFoundError, StorageError
from tests.assistant.scripted import user
from tests.assistant.tiny import IDS, logits_of, reference_logits, save_byte_tokenizer, save_model
from tests.material import SMOLLM2


@pytest.fixture(params=["torch", "llama"])
def prepare(request, tmp_path):
    """Turns a model's folder into what this back end opens."""
    if request.param == "torch":
        return lambda folder: folder
    request.getfixturevalue("llama_cpp")
    return lambda folder: convert(folder, tmp_path / "tiny.gguf")


def test_smollm2_answers_and_remembers(prepare):
    assistant = Assistant(open_model(prepare(SMOLLM2), threads=1), options=Options(max_tokens=16))
    first = assistant.ask("What is the capital of France?")
    assert (first.text, first.finish_reason) == ("The capital of France is Paris.", "stop")
    second = assistant.ask("And of Spain?")
    assert "Madrid" in second.text
    assert second.cached_tokens == first.prompt_tokens + first.completion_tokens - 1


def test_the_cache_never_changes_the_scores(prepare, tiny):
    model = open_model(prepare(tiny), threads=1)
    for ids in (IDS, IDS, IDS[:9], [*IDS[:5], *IDS], [1, 2], IDS[::-1]):
        assert logits_of(model, ids) == pytest.approx(reference_logits(tiny, ids), abs=0.05)


def test_a_tiny_model_keeps_to_a_format(prepare, tiny):
    schema = {"type": "array", "items": {"enum": ["é", 7]}, "minItems": 2, "maxItems": 3}
    options = Options(response_format={"type": "json_object", "schema": schema}, temperature=1)
    found = json.loads(open_model(prepare(tiny), threads=1).reply([user("Hi")], options).text)
    assert len(found) in (2, 3) and set(found) <= {"é", 7}


def test_a_tiny_model_never_writes_what_it_suppresses(prepare, tiny, tmp_path):
    folder, tok = shutil.copytree(tiny, tmp_path / "copy"), lexel.load(tiny)
    barred = sorted({*range(tok.vocab_size)} - {*tok.encode("xy")})
    (folder / "generation_config.json").write_text(json.dumps({"suppress_tokens": barred}))
    model = open_model(prepare(folder), threads=1)
    assert set(model.reply([user("Hi")], Options(max_tokens=40, temperature=9)).text) == {*"xy"}
    with pytest.raises(InputError, match="never writes"):
        model.reply([user("Hi")], Options(response_format={"type": "regex", "regex": "[ab]"}))


def test_llama_cpp_can_score_after_every_id(llama_cpp, tiny, tmp_path):
    backend = open_model(convert(tiny, tmp_path / "tiny.gguf"), threads=1)._predictor._backend
    rows = backend.read_each(IDS)
    for length in (1, 17, len(IDS)):
        assert rows[length - 1] == pytest.approx(reference_logits(tiny, IDS[:length]), abs=0.05)


def test_a_sliding_window_that_cannot_step_back_starts_again(tmp_path):
    folder = save_model(tmp_path, "mistral", sliding_window=8)
    model = open_model(folder, threads=1)
    for ids in (IDS, [*IDS, 5], IDS[:20]):
        assert logits_of(model, ids) == pytest.approx(reference_logits(folder, ids), abs=1e-3)


def test_a_long_prompt_can_be_cancelled_and_resumed(prepare, tiny):
    model = open_model(prepare(tiny), threads=1)
    looks = iter([False, False, True])
    cancel = threading.Event()
    cancel.is_set = lambda: next(looks)
    reply = model.reply([user("x" * 200)], cancel=cancel)
    assert (reply.finish_reason, reply.completion_tokens) == ("cancelled", 0)
    assert 0 < model.reply([user("x" * 200)], Options(max_tokens=1)).cached_tokens < 200


def test_sampling_defaults_come_from_the_model(prepare, tiny, tmp_path):
    assert open_model(prepare(tiny), threads=1).sampling == {"temperature": 0}
    folder = shutil.copytree(tiny, tmp_path / "copy")
    settings = {"temperature": 1.5, "top_p": 0.75, "top_k": 50}
    (folder / "generation_config.json").write_text(json.dumps(settings | {"do_sample": True}))
    model = open_model(prepare(folder), threads=1)
    assert model.sampling == settings
    texts = [model.reply([user("a")], Options(seed=seed, max_tokens=20)).text for seed in (1, 2, 1)]
    assert texts[0] == texts[2] != texts[1]


def test_the_window(prepare, tiny):
    source = prepare(tiny)
    assert open_model(source, threads=1).context == 256
    assert open_model(source, context=100, threads=1).context == 100
    with pytest.raises(InputError, match="the model has 256"):
        open_model(source, context=257)


def test_another_vocabulary_is_refused(prepare, tiny, tmp_path, smollm3):
    source = prepare(tiny)
    save_byte_tokenizer(tmp_path / "same size", ["<|im_end|>", "<|im_start|>"])
    for tokenizer in (smollm3, tmp_path / "same size"):
        with pytest.raises(InputError, match="does not match the tokenizer"):
            open_model(source, tokenizer=tokenizer)
    # A bare tokenizer.json has no template, so the model's is used.
    bare = lexel.load(shutil.copy(tiny / "tokenizer.json", tmp_path))
    assert open_model(source, tokenizer=bare, threads=1).tokenizer is bare


def test_rows_of_padding_are_never_sampled(prepare, tmp_path):
    model = open_model(prepare(save_model(tmp_path / "padded", padding=700)), threads=1)
    reply = model.reply([user("a")], Options(temperature=50, max_tokens=30, seed=0))
    assert reply.completion_tokens == 30


def test_a_folder_whose_tokenizer_was_swapped_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "copy")
    save_byte_tokenizer(folder, ["<|im_start|>", "<|im_end|>", "<extra>"])
    for action in (open_model, lambda source: convert(source, tmp_path / "a.gguf")):
        with pytest.raises(InputError, match="the model has 259 ids and the tokenizer 260"):
            action(folder)


def test_a_cut_file_is_one_quiet_error(prepare, tiny, tmp_path, capfd):
    source = prepare(shutil.copytree(tiny, tmp_path / "copy"))
    path = source / "model.safetensors" if source.is_dir() else source
    path.write_bytes(path.read_bytes()[:-50_000])
    capfd.readouterr()
    with pytest.raises(FormatError, match="cannot load it"):
        open_model(source)
    assert capfd.readouterr() == ("", "")


def test_a_published_smollm3_file_gets_smollm3s_sampling(tmp_path):
    from lexel.assistant.model_files import gguf_sampling

    found = gguf_sampling({"general.architecture": "smollm3"}, tmp_path)
    assert found == {"temperature": 0.6, "top_p": 0.95}


@pytest.mark.parametrize(
    "name", ["missing.gguf", "models/final", "a/b/c", "owner/x.gguf", "./word"]
)
def test_a_mistyped_path_is_not_looked_for_on_the_hub(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(NotFoundError, match="no such file"):
        open_model(name)


def test_without_the_default_model_the_error_says_how_to_build_it(monkeypatch):
    def refuse(*_, **__):
        raise StorageError("no hub")

    monkeypatch.setattr(model_files, "resolve_gguf", refuse)
    with pytest.raises(StorageError, match=r"no hub; .*lexel convert HuggingFaceTB/SmolLM3-3B"):
        model_files.find_gguf(DEFAULT_MODEL)
