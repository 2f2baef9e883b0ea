"""The stand-alone class, and transformers' classes on Lexel, inside other libraries' code."""

import datasets
import pytest
import torch
import transformers
import trl
from datasets.fingerprint import Hasher

from lexel.compat.backend import Backend
from lexel.compat.transformers import patch
from tests.compat.side_by_side import BERT, ROBERTA, assert_same, both, on_lexel
from tests.material import SMOLLM2
from tests.random_text import random_texts

TEXTS = random_texts(0, 40)


@pytest.fixture
def patched(monkeypatch):
    """Calling it patches transformers for the rest of the test."""
    kind = transformers.TokenizersBackend
    monkeypatch.setattr(kind, "__init__", kind.__init__)
    return patch


@pytest.mark.parametrize(("pair", "batched"), [(both, True), (both, False), (on_lexel, True)])
def test_datasets_map_in_two_processes(pair, batched):
    ours, theirs = pair(SMOLLM2)
    unused = Hasher.hash(ours)
    ours(TEXTS, padding=True).word_ids()
    assert Hasher.hash(ours) == unused  # or `datasets` would never find its cached results
    data = datasets.Dataset.from_dict({"text": TEXTS})
    mapped = data.map(lambda rows: ours(rows["text"], max_length=20), batched=batched, num_proc=2)
    assert mapped.to_dict() == {"text": TEXTS, **theirs(TEXTS, max_length=20)}


@pytest.mark.parametrize(
    ("collator", "options", "labelled"),
    [
        (transformers.DataCollatorWithPadding, {"pad_to_multiple_of": 8}, False),
        (transformers.DataCollatorForLanguageModeling, {"mlm": False}, False),
        (transformers.DataCollatorForLanguageModeling, {"seed": 1}, False),
        (transformers.DataCollatorForSeq2Seq, {}, True),
        (transformers.DataCollatorForTokenClassification, {}, True),
    ],
)
@pytest.mark.parametrize("pair", [both, on_lexel])
def test_data_collators(pair, collator, options, labelled):
    def collate(tokenizer):
        examples = [tokenizer(text, text_target=text if labelled else None) for text in TEXTS]
        return dict(collator(tokenizer, **options)(examples))

    assert_same(pair(ROBERTA), collate)


def tiny_model(vocab_size):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=vocab_size, num_attention_heads=2, **sizes)
    return transformers.LlamaForCausalLM(config)


def test_generate():
    tokenizers = both(SMOLLM2, padding_side="left")
    model = tiny_model(len(tokenizers[0]))
    chats = [[{"role": "user", "content": text}] for text in ("Hi", "What is 12 + 30?")]

    def generate(tokenizer):
        options = {"add_generation_prompt": True, "padding": True, "return_tensors": "pt"}
        inputs = tokenizer.apply_chat_template(chats, **options).to(model.device)
        ids = model.generate(**inputs, max_new_tokens=6, pad_token_id=tokenizer.pad_token_id)
        streamer = transformers.TextIteratorStreamer(tokenizer, skip_prompt=True)
        model.generate(**tokenizer("Hi", return_tensors="pt"), max_new_tokens=6, streamer=streamer)
        return tokenizer.batch_decode(ids, skip_special_tokens=True), list(streamer)

    assert_same(tokenizers, generate)


def test_trainer_with_a_collator(tmp_path):
    tokenizer = both(SMOLLM2)[0]
    options = {"max_steps": 1, "save_steps": 1, "report_to": [], "use_cpu": True}
    trainer = transformers.Trainer(
        tiny_model(len(tokenizer)),
        transformers.TrainingArguments(tmp_path, **options),
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        [dict(tokenizer(text)) for text in ("One two", "Three four five")],
        processing_class=tokenizer,
    )
    assert trainer.train().training_loss > 0
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "checkpoint-1")
    assert saved(TEXTS).data == tokenizer(TEXTS).data


def test_generate_with_a_streamer_and_stop_strings():
    model = tiny_model(49_152)

    def generate(tokenizer):
        inputs = tokenizer("Hi", return_tensors="pt")
        free = model.generate(**inputs, max_new_tokens=8)[0]
        streamer = transformers.TextIteratorStreamer(tokenizer, skip_prompt=True)
        options = {"stop_strings": tokenizer.decode(free[3]), "tokenizer": tokenizer}
        ids = model.generate(**inputs, max_new_tokens=8, streamer=streamer, **options)[0]
        assert len(ids) <= 4
        talk = transformers.pipeline("text-generation", model, tokenizer=tokenizer)
        chat = [{"role": "user", "content": "Hi"}]
        return list(streamer), talk(chat, max_new_tokens=4, do_sample=False)

    assert_same(on_lexel(SMOLLM2), generate)


def reward(completions, **_):
    return [float(len(reply[0]["content"])) for reply in completions]


@pytest.mark.parametrize("kind", ["Trainer", "SFT", "GRPO"])
def test_a_trainer_takes_the_same_step(kind, tmp_path):
    asked = [[{"role": "user", "content": text}] for text in ("Hi", "What is 12 + 30?")]
    options = {"max_steps": 1, "report_to": [], "use_cpu": True, "per_device_train_batch_size": 2}
    options |= {"bf16": False, "output_dir": tmp_path}

    def train(tokenizer):
        model = tiny_model(len(tokenizer))
        if kind == "Trainer":
            data = [tokenizer(text, text_target=text) for text in ("One two", "Three four")]
            make, arguments = (
                transformers.Trainer,
                {"args": transformers.TrainingArguments(**options)},
            )
        elif kind == "SFT":
            answer = [{"role": "assistant", "content": "42"}]
            data = datasets.Dataset.from_list([{"prompt": q, "completion": answer} for q in asked])
            make, arguments = trl.SFTTrainer, {"args": trl.SFTConfig(**options)}
        else:
            data = datasets.Dataset.from_dict({"prompt": asked})
            config = trl.GRPOConfig(num_generations=2, max_completion_length=4, **options)
            make, arguments = trl.GRPOTrainer, {"args": config, "reward_funcs": reward}
        before = model.lm_head.weight.clone()
        make(model=model, train_dataset=data, processing_class=tokenizer, **arguments).train()
        assert not model.lm_head.weight.equal(before)
        return model.lm_head.weight

    assert train(on_lexel(SMOLLM2)[0]).equal(train(on_lexel(SMOLLM2)[1]))


def test_a_pipeline_finds_the_same_entities():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    labels = dict(enumerate(["O", "B-PER", "I-PER"]))
    config = transformers.BertConfig(num_attention_heads=1, id2label=labels, **sizes)
    model = transformers.BertForTokenClassification(config).eval()

    def entities(tokenizer):
        find = transformers.pipeline(
            "ner", model, tokenizer=tokenizer, aggregation_strategy="first"
        )
        return find("Zoë Quixley's café is in Tromsø. " * 80, stride=8)

    ours, theirs = on_lexel(BERT)
    assert entities(ours) == entities(theirs) != []


def test_sentence_transformers_after_patch(patched):
    from sentence_transformers import SentenceTransformer

    theirs = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    patched()
    ours = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    assert type(ours.tokenizer.backend_tokenizer) is Backend
    assert (ours.encode(TEXTS[:8]) == theirs.encode(TEXTS[:8])).all()


def test_langchain_splits_in_the_same_places():
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    def split(tokenizer):
        make = RecursiveCharacterTextSplitter.from_huggingface_tokenizer
        return make(tokenizer, chunk_size=30, chunk_overlap=5).split_text(" ".join(TEXTS))

    ours, theirs = map(split, on_lexel(BERT))
    assert ours == theirs and len(ours) > 5
