"""Moving a model to another vocabulary, without training."""

import copy
import random

import numpy as np
import pytest
import torch
import transformers

import lexel
from lexel import LexelError
from lexel.adapt import resize
from lexel.adapt.scores import TorchSubject, bits_per_byte
from lexel.adapt.transplant import probes
from lexel.adapt.transplant.counting import align
from lexel.adapt.transplant.regression import constant_direction
from lexel.adapt.transplant.respelling import in_old_ids
from lexel.adapt.whitening import whitened
from lexel.assistant import convert
from lexel.train import extend, shrink
from tests.material import ROOT, SMOLLM2, corpus_texts, shared
from tests.native.small import byte_level, compiled
from tests.rounds import heavy

TEXT = (ROOT / "LICENSE").read_text()


def tiny(tokenizer, kind="llama", **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=tokenizer.vocab_size,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        **{"tie_word_embeddings": True, "pad_token_id": None} | options,
    )
    return transformers.AutoModelForCausalLM.from_config(config)


def tables(model):
    return model.get_input_embeddings().weight.data, model.get_output_embeddings().weight.data


@pytest.fixture(scope="module")
def letters():
    """Two vocabularies: one has "ab", and the other "bc" and "abcd"."""
    merges = [("a", "b")], [("b", "c"), ("a", "bc"), ("abc", "d")]
    return [compiled(byte_level(some)) for some in merges]


def test_each_new_token_is_counted_with_the_old_ones_at_its_ends(letters):
    old, new = letters
    counted = align(old, new, in_old_ids(old, new), ["abcd", "", "ab", "ab", "bc"])

    def shares(blend, token):
        row = blend.to_dense()[new.token_to_id(token)]
        return {old.id_to_token(id).decode(): row[id].item() for id in row.nonzero()[:, 0].tolist()}

    assert counted.old_counts[old.token_to_id("ab")] == 3
    assert counted.new_counts[new.token_to_id("a")] == 2
    assert shares(counted.starting, "a") == pytest.approx({"ab": 2 / 3, "a": 1 / 3})
    assert shares(counted.ending, "b") == pytest.approx({"ab": 2 / 3, "b": 1 / 3})
    assert shares(counted.covering, "b") == pytest.approx({"ab": 2 / 3, "b": 1 / 3})
    assert shares(counted.starting, "abcd") == {"ab": 1}
    assert shares(counted.ending, "abcd") == {"d": 1}
    after_c = counted.following.to_dense()[old.token_to_id("c")]
    assert after_c[[old.token_to_id("d"), old.token_to_id("ab")]].tolist() == [0.5, 0.5]


def test_the_constant_direction_stands_in_for_a_bias():
    torch.manual_seed(0)
    states = torch.cat([torch.randn(200, 7), torch.full((200, 1), 4.0)], 1) @ torch.randn(8, 8)
    torch.testing.assert_close(
        states @ constant_direction(states), torch.ones(200), atol=0.02, rtol=0
    )


def test_whitening_changes_no_logit_and_keeps_what_was_learned():
    torch.manual_seed(0)
    head, states = torch.nn.Linear(8, 5), torch.randn(99, 8) * torch.arange(1, 9) + 5
    before = head(states)
    with whitened(head, states, [1]):
        torch.testing.assert_close(head(states), before, atol=1e-3, rtol=0)
        head.weight.data += 0.1
        learned = head(states)
    torch.testing.assert_close(head(states), learned, atol=1e-3, rtol=0)
    assert not torch.allclose(learned, before, atol=0.01)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "phi", "gemma3_text"])
@pytest.mark.parametrize("texts", [None, ["abcd ab bc " * 99]])
def test_any_causal_model_moves_and_loads_again(letters, tmp_path, kind, texts):
    old, new = letters
    model = tiny(old, kind, num_key_value_heads=2).to(torch.bfloat16)
    model.generation_config.suppress_tokens = [7]
    assert resize(model, old, new, texts=texts) is model
    assert model.training and model.generation_config.suppress_tokens is None
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    embeddings, head = tables(loaded)
    assert len(embeddings) == len(head) == loaded.config.vocab_size == new.vocab_size
    assert not torch.equal(embeddings, head)
    ids = torch.tensor([new.encode("abcd")])
    assert torch.equal(loaded(ids).logits, model.eval()(ids).logits)
    assert head.isfinite().all() and head.dtype == torch.bfloat16


def test_a_cpu_without_bfloat16_reads_in_float32_and_changes_no_layer(letters, monkeypatch):
    monkeypatch.setattr(probes, "has_bfloat16", lambda _: False)
    model, types = tiny(letters[0]).to(torch.bfloat16), set()
    before = copy.deepcopy(model.model.layers.state_dict())
    model.model.norm.register_forward_hook(lambda _, given, state: types.add(state.dtype))
    resize(model, *letters)
    assert types == {torch.float32}
    torch.testing.assert_close(model.model.layers.state_dict(), before, atol=0, rtol=0)


def test_the_scale_of_an_untied_head_and_its_logits_makes_no_difference(letters):
    def logits_after_resizing(scale):
        model = tiny(letters[0], "granite", logits_scaling=scale, tie_word_embeddings=False)
        model.lm_head.weight.data *= scale
        resize(model, *letters, texts=["abcd ab bc " * 99])
        return model(torch.tensor([letters[1].encode("abcd bc")])).logits

    torch.testing.assert_close(logits_after_resizing(8.0), logits_after_resizing(1.0))


def test_markers_keep_their_rows_and_unused_ids_are_not_predicted(old, new):
    model = tiny(old)
    model.model.embed_tokens.weight.data += 1  # as in a real model, one direction is constant
    was = tables(model)[0].clone()
    embeddings, head = tables(resize(model, old, new, texts=[TEXT]))
    for table in (embeddings, head):
        assert torch.equal(table[new.markers["<|im_end|>"]], was[old.markers["<|im_end|>"]])
        assert torch.equal(table[new.eos_id], was[old.markers["<|endoftext|>"]])
    assert model.generation_config.eos_token_id == list(new.stop_ids)
    logits = model(torch.tensor([new.encode("the work")])).logits[0, -1]
    assert logits[ord("7")] < logits.median() - 8  # lexel-52k writes digits with other ids


def test_a_sign_between_spaces_is_read_as_the_bare_sign(old, new):
    model = tiny(old)
    was = tables(model)[0].clone()
    embeddings = tables(resize(model, old, new, texts=[TEXT]))[0]
    assert torch.equal(embeddings[new.token_to_id(" + ")], was[old.token_to_id("+")])
    assert not torch.equal(embeddings[new.token_to_id(" is ")], was[old.token_to_id("is")])


def test_a_shrunk_model_stays_tied_and_gives_the_same_logits(old, tmp_path):
    small, model = shrink(old, ROOT / "LICENSE", tmp_path, keep=1000), tiny(old)
    kept = [old.token_to_id(token) for token in small.vocabulary()]
    before = model(torch.tensor([[kept[500], kept[900]]])).logits[..., kept]
    resize(model, old, tmp_path)
    assert model.lm_head.weight is model.model.embed_tokens.weight
    torch.testing.assert_close(model(torch.tensor([[500, 900]])).logits, before)


@pytest.mark.parametrize(("vocabulary", "add"), [("old", 15), heavy("smollm3", 20)])
def test_an_extended_smollm3_keeps_its_other_rows_and_converts(vocabulary, add, request, tmp_path):
    import gguf

    base = request.getfixturevalue(vocabulary)
    wider = extend(base, ROOT / "LICENSE", folder := tmp_path / "model", add=add)
    model = tiny(base, "smollm3", num_key_value_heads=2)
    was = tables(model)[0].clone()
    embeddings, head = tables(resize(model, base, wider, texts=[TEXT]))
    assert torch.equal(embeddings[: len(was)], was)
    assert 0 < (head[: len(was)] != was).any(1).sum() < 100  # those that a new token draws on
    model.save_pretrained(folder)
    path = convert(folder, tmp_path / "model.gguf")
    assert lexel.load(path).encode(TEXT) == wider.encode(TEXT) != base.encode(TEXT)
    stored = {one.name: one.data for one in gguf.GGUFReader(path).tensors}
    assert np.array_equal(stored["output.weight"], head)


def test_what_cannot_be_moved_is_refused_and_left_whole(letters, old):
    model = tiny(letters[0])
    before = copy.deepcopy(model.state_dict())
    for arguments, texts, message in [
        ((model, old, letters[1]), None, "does not match the tokenizer"),
        ((model, *letters), "corpus.txt", "not one text or a path"),
        ((model, *letters), [{"text": "a"}], "must be a str, not dict"),
        ((model.model, *letters), None, "LlamaModel; load the model with AutoModelForCausalLM"),
    ]:
        with pytest.raises(LexelError, match=message):
            resize(*arguments, texts=texts)
    torch.testing.assert_close(model.state_dict(), before)


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "stated"), [("lexel-52k", 1.58), ("lexel-52k-v2", 1.72)])
def test_smollm2_loses_about_what_the_manual_says(old, name, stated):
    """The manual's figures are from another sample of training text."""
    from lexel.adapt.recipe import read_recipe
    from lexel.adapt.resources import gather

    shared("corpus/other")
    domains = gather(read_recipe(ROOT / "recipes/adapt-small.toml")).domains
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)

    def bits(tokenizer):
        found = bits_per_byte(TorchSubject(model, tokenizer.vocab_size), tokenizer, domains)
        return sum(found.values())

    original = bits(old)
    texts = [text for domain in domains for text in corpus_texts(domain.name, "wide")]
    random.Random(0).shuffle(texts)
    resize(model, old, name, texts=texts)
    assert bits(lexel.load(name)) / original == pytest.approx(stated, abs=0.05)
