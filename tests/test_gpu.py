"""Every CUDA path, with no network: `make test-gpu`.

Without a GPU, `pytest -m heavy tests/test_gpu.py` rehearses them on the CPU.
"""

import json
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

import lexel

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

ROOT = Path(__file__).parent.parent
TEXT = (ROOT / "LICENSE").read_text()
SMOLLM3 = {"hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36}
TINY = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4}
CARD_BYTES = (12 << 30) - 700_000_000  # less what CUDA itself takes


@pytest.fixture(scope="module")
def device():
    from lexel._support.hardware import device

    return device()


def random_smollm3(sizes, vocab_size, device, dtype, tied=True):
    import torch
    import transformers

    torch.manual_seed(0)
    ids = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"])
    config = transformers.SmolLM3Config(
        vocab_size=vocab_size, tie_word_embeddings=tied, **ids, **sizes
    )
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A model's folder, on the second built-in vocabulary."""
    folder, tokenizer = tmp_path_factory.mktemp("tiny"), lexel.load("lexel-52k-v2")
    random_smollm3(TINY, tokenizer.vocab_size, "cpu", "float32").save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_tensors_arrive_on_the_device(device):
    from lexel.compat import AutoTokenizer

    texts = ["Hello", "Hello, and more."]
    batch = lexel.load().encode_batch(texts)
    encoded = AutoTokenizer.from_pretrained("lexel-52k")(texts, padding=True, return_tensors="pt")
    for ids in (batch.padded(device=device)[0], encoded.to(device)["input_ids"]):
        assert ids.device.type == device
        assert ids[1].tolist() == batch[1].tolist()


def test_generation_gives_the_cpus_logits(tiny, device):
    import torch

    from lexel.assistant.backends.pytorch import TorchBackend

    backend, ids = TorchBackend(tiny, None, None), lexel.load(tiny).encode(TEXT[:400])
    assert backend._network.device.type == device
    backend.read(ids)
    backend.rewind(len(ids) - 3)
    expected = random_smollm3(TINY, 52_000, "cpu", "float32")(torch.tensor([ids])).logits[0, -1]
    torch.testing.assert_close(torch.tensor(backend.read(ids[-3:])), expected, atol=1e-3, rtol=0)


def test_a_model_writes_its_own_sample_to_be_resized(tiny, device):
    from lexel.adapt import resize

    model = resize(random_smollm3(TINY, 52_000, device, "bfloat16"), tiny, "lexel-52k")
    assert model.lm_head.weight.device.type == device and model.lm_head.weight.isfinite().all()


@pytest.mark.parametrize("rank", [0, 4])
def test_each_stage_trains_a_tiny_model(tiny, tmp_path, rank):
    from lexel.adapt import adapt

    recipe = (ROOT / "recipes/adapt-ci.toml").read_text().replace('"../', f'"{ROOT.as_posix()}/')
    recipe = recipe.replace("HuggingFaceTB/SmolLM2-135M-Instruct", tiny.as_posix())
    recipe = recipe.replace("tiny_width = 64", f"lora_rank = {rank}")
    (tmp_path / "recipe.toml").write_text(recipe)
    adapt(tmp_path / "recipe.toml", tmp_path / "out")
    stages = json.loads((tmp_path / "out/report.json").read_text())["stages"]
    curves = {stage["name"]: stage["curves"] for stage in stages}
    assert curves["round-1-sft"]["loss"][-1] < curves["cpt"]["loss"][0] / 2
    assert len(curves["round-1-grpo"]["reward"]) == 4


def test_selection_embeds_on_the_device(tmp_path, device, monkeypatch):
    import transformers

    from lexel.corpus import select
    from lexel.corpus.selection import ranking, scoring

    folder = tmp_path / "model"
    config = transformers.BertConfig(vocab_size=52_000, num_attention_heads=2, **TINY)
    transformers.BertModel(config).save_pretrained(folder)
    lexel.load().save_pretrained(folder)
    monkeypatch.setattr(ranking, "_SMALL_CORPUS", 10)
    lines = [{"text": line} for line in TEXT.splitlines()]
    item = [{"text": "Licensed under some License, Version 2.0"}]
    for exhaustive in (False, True):
        out = tmp_path / f"{exhaustive}.jsonl"
        select(lines, out, like=item, tokens=1, model=folder, exhaustive=exhaustive)
    quick, whole = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("*.jsonl")))
    assert quick["similarity"] == pytest.approx(whole["similarity"], abs=0.01)
    assert scoring._load(str(folder)).device.type == device


@pytest.mark.parametrize("stage", ["transplant", "cpt", "sft", "grpo", "gate"])
def test_the_12_gb_recipe_fits_its_card(tmp_path, device, monkeypatch, stage):
    """Two steps of a stage. The weights are made on the device, and never stored."""
    import torch

    from lexel.adapt import examples, networks, resize
    from lexel.adapt.grpo import reinforce
    from lexel.adapt.pretraining import pretrain
    from lexel.adapt.problems import Problem
    from lexel.adapt.recipe import read_recipe
    from lexel.adapt.scores import TorchSubject
    from lexel.adapt.trainer import Job, supervise
    from lexel.corpus import open_shards, shard

    recipe, new = read_recipe(ROOT / "recipes/adapt-12gb.toml"), lexel.load()
    sizes, most = (SMOLLM3, 1 << 20) if device == "cuda" else (TINY, 4)
    dtype = torch.bfloat16 if device == "cuda" else torch.float32

    def model(vocab_size=52_000, tied=False):
        networks.make_room()
        return random_smollm3(sizes, vocab_size, device, dtype, tied)

    def short(schedule, **changes):
        return msgspec.structs.replace(
            schedule, steps=2, accumulate=min(schedule.accumulate, most), **changes
        )

    monkeypatch.setattr(networks, "load", lambda *_: model())
    monkeypatch.setattr(networks, "save", lambda *_: None)
    new.save_pretrained(tmp_path)
    job = Job(tmp_path, tmp_path / "end", new, recipe.model, 0, print)
    shard(ROOT / "LICENSE", tmp_path / "shards", new)
    shards = open_shards(tmp_path / "shards")
    networks.make_room()
    if device == "cuda":
        # On a larger card, this makes the allocator work within the small one's room.
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, CARD_BYTES / total))
        torch.cuda.reset_peak_memory_stats()
    else:
        job = replace(job, network=msgspec.structs.replace(recipe.model, precision="float32"))

    if stage == "transplant":
        old = lexel.load("lexel-52k-v2", special_tokens={"<|last|>": 128_255})  # SmolLM3's size
        resize(model(old.vocab_size, tied=True), old, new, texts=[TEXT * 9])
    elif stage == "gate":
        subject = TorchSubject(model(128_256, tied=True), 128_256)
        subject.replies([[300] * 256] * 32, min(recipe.problems[0].max_tokens, most), [])
        subject.surprise([300] * 1000)
    elif stage == "grpo":
        grpo = short(recipe.grpo, max_tokens=min(recipe.grpo.max_tokens, most))
        reinforce(job, [Problem(TEXT[:1200], "1")] * 4, grpo)
    else:
        schedule = short(getattr(recipe, stage))
        rows = examples.pretraining(shards, schedule.length, 0, schedule.sequences, 0)
        if stage == "cpt":
            pretrain(job, rows, schedule, [300], [])
        else:
            supervise(job, rows, schedule)

    if device != "cuda":
        pytest.skip("it ran, but only a GPU's memory can be measured")
    peak, held = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    print(f"{stage}: {peak / 1e9:.1f} GB at the peak, in {held / 1e9:.1f} GB reserved")
    assert peak < CARD_BYTES
