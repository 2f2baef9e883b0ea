import json
import shutil

import gguf
import numpy as np
import pytest

import lexel
from lexel.assistant import Options, convert, open_model
from lexel.errors import FormatError, InputError, LexelError, NotFoundError, UnsupportedError
from tests.assistant.scripted import user
from tests.assistant.tiny import IDS, logits_of, reference_logits, save_model

ROPE = {"rope_theta": 500.0, "factor": 4.0}
STRETCHED = {**ROPE, "original_max_position_embeddings": 64}
LLAMA3 = {**STRETCHED, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}


def error_of(model, folder):
    """The distance from transformers' logits, as a share of their spread."""
    expected = reference_logits(folder, IDS)[: model.tokenizer.vocab_size]
    return float(np.std(logits_of(model, IDS) - expected) / np.std(expected))


def edited(tiny, tmp_path, **changes):
    folder = shutil.copytree(tiny, tmp_path / "edited")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"kind": "smollm3"},
        {"kind": "smollm3", "rope_parameters": {**STRETCHED, "rope_type": "yarn"}},
        {"tie_word_embeddings": True, "num_key_value_heads": 4, "head_dim": 32},
        {"rope_parameters": LLAMA3},
        {"rope_parameters": {**ROPE, "rope_type": "linear"}},
        {"dtype": "bfloat16", "shard": "100KB", "padding": 61},
        {"dtype": "float16"},
    ],
    ids=str,
)
def test_logits_equal_transformers(llama_cpp, tmp_path, changes):
    folder = save_model(tmp_path / "model", **changes)
    model = open_model(convert(folder, tmp_path / "a.gguf", quantize="F32"), threads=1)
    assert error_of(model, folder) < 0.01


def test_the_older_spelling_of_rope_settings(llama_cpp, tiny, tmp_path):
    scaling = {"type": "linear", "factor": 2.0}
    folder = edited(tiny, tmp_path, rope_parameters=None, rope_theta=300, rope_scaling=scaling)
    assert error_of(open_model(convert(folder, tmp_path / "a.gguf"), threads=1), folder) < 0.01


@pytest.mark.parametrize(("asked", "stored"), [(None, "BF16"), ("f16", "F16"), ("F32", "F32")])
def test_precision_and_layout(tmp_path, asked, stored):
    from safetensors.torch import load_file

    folder = save_model(tmp_path / "model", "smollm3", dtype="bfloat16")
    path = convert(folder, tmp_path / "new" / "a.gguf", quantize=asked)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    assert "output.weight" not in tensors
    assert tensors["output_norm.weight"].tensor_type.name == "F32"
    keys = tensors["blk.0.attn_k.weight"]
    assert keys.tensor_type.name == stored
    original = load_file(folder / "model.safetensors")["model.layers.0.self_attn.k_proj.weight"]
    rows = [head + half + n for head in (0, 16) for n in range(8) for half in (0, 8)]
    expected = original.float().numpy()[rows]
    assert gguf.dequantize(keys.data, keys.tensor_type) == pytest.approx(expected, abs=1e-6)
    assert lexel.load(path).fingerprint == lexel.load(folder).fingerprint
    assert list(path.parent.iterdir()) == [path]


def test_a_model_on_lexel_52k_is_quantized_and_runs_only_here(llama_cpp, tmp_path):
    folder, built_in = tmp_path / "model", lexel.load("lexel-52k")
    built_in.save_pretrained(folder)
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
    save_model(folder, tie_word_embeddings=True, initializer_range=0.03, **sizes)
    path = convert(folder, tmp_path / "a.gguf", quantize="Q4_K_M", threads=1)
    assert path.stat().st_size < (folder / "model.safetensors").stat().st_size / 3

    model = open_model(path, threads=1)
    assert model.tokenizer.fingerprint == built_in.fingerprint
    assert model.tokenizer.domain_of(300) == "integer"
    assert error_of(model, folder) < 0.2
    assert model.reply([user("12345")], Options(max_tokens=3)).completion_tokens == 3
    assert open_model(path, tokenizer="lexel-52k", threads=1).tokenizer.vocab_size == 52_000
    with pytest.raises(ValueError, match="Failed to load"):
        llama_cpp.Llama(str(path), vocab_only=True, verbose=False)


def test_llama_cpp_itself_reads_a_vocabulary_that_it_knows(llama_cpp, tiny, tmp_path):
    path = convert(tiny, tmp_path / "a.gguf", quantize="Q8_0", threads=1)
    theirs = llama_cpp.Llama(str(path), n_ctx=64, n_threads=1, verbose=False)
    assert theirs.tokenize(b"cab 12", add_bos=False) == lexel.load(tiny).encode("cab 12")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"model_type": "gpt2"}, UnsupportedError, "only llama and smollm3"),
        ({"attention_bias": True}, UnsupportedError, "attention_bias"),
        ({"hidden_act": "gelu"}, UnsupportedError, "hidden_act"),
        ({"rope_scaling": {"rope_type": "dynamic"}}, UnsupportedError, "dynamic"),
        ({"model_type": "smollm3", "no_rope_layer_interval": 2}, UnsupportedError, "fourth"),
        ({"num_hidden_layers": 3}, UnsupportedError, r"tensor model\.layers\.3"),
        ({"num_hidden_layers": 10**9}, UnsupportedError, "layers"),
        ({"num_hidden_layers": 5}, FormatError, r"lack model\.layers\.4"),
        ({"intermediate_size": 32}, FormatError, "shape"),
        ({"hidden_size": "64"}, FormatError, "hidden_size"),
        ({"tie_word_embeddings": True}, FormatError, "lm_head.weight differs"),
    ],
)
def test_what_would_convert_wrongly_is_refused(tiny, tmp_path, changes, error, message):
    with pytest.raises(error, match=message):
        convert(edited(tiny, tmp_path, **changes), tmp_path / "a.gguf")
    assert not list(tmp_path.glob("*.gguf*"))


def test_bad_arguments(tiny, tmp_path):
    with pytest.raises(InputError, match="the types are"):
        convert(tiny, tmp_path / "a.gguf", quantize="Q9")
    with pytest.raises(InputError, match=r"ends in \.gguf"):
        convert(tiny, tiny / "model.safetensors")
    with pytest.raises(NotFoundError, match=r"no config\.json"):
        convert(tmp_path, tmp_path / "a.gguf")


def test_damaged_weights_give_an_error_or_a_file(tiny, tmp_path):
    folder, random = edited(tiny, tmp_path), np.random.default_rng(0)
    whole = (folder / "model.safetensors").read_bytes()
    header, refused = int.from_bytes(whole[:8], "little") + 8, 0
    for _ in range(40):
        data = bytearray(whole[: random.choice([len(whole)] * 4 + [5, len(whole) - 1])])
        data[random.integers(min(header, len(data)))] = random.choice(list(b'0159-."[{x\xff'))
        (folder / "model.safetensors").write_bytes(data)
        try:
            convert(folder, tmp_path / "a.gguf")
        except LexelError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("stage", ["writing", "quantizing"])
def test_an_interruption_leaves_the_old_file_and_nothing_else(llama_cpp, tiny, tmp_path, stage):
    def interrupt(now, done, total):
        if now == stage and done == 2:
            raise KeyboardInterrupt

    (path := tmp_path / "a.gguf").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        convert(tiny, path, quantize="Q8_0", progress=interrupt)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
