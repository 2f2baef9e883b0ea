"""The drop-in class inside other libraries' code."""

import datasets
import pytest
import torch
import transformers
from datasets.fingerprint import Hasher

from tests.compat.side_by_side import ROBERTA, assert_same, both
from tests.material import SMOLLM2
from tests.random_text import random_texts

TEXTS = random_texts(0, 40)


@pytest.mark.parametrize("batched", [True, False])
def test_datasets_map_in_two_processes(batched):
    ours, theirs = both(SMOLLM2)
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
def test_data_collators(collator, options, labelled):
    def collate(tokenizer):
        examples = [tokenizer(text, text_target=text if labelled else None) for text in TEXTS]
        return dict(collator(tokenizer, **options)(examples))

    assert_same(both(ROBERTA), collate)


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
