"""`Chat.features` and `Shards.packed`, down to real steps of each trainer on a tiny model."""

import pickle

import datasets
import pytest

import lexel
from lexel.chat import Chat
from lexel.corpus import open_shards, shard
from tests.assistant.tiny import save_model

ANSWERS = ["Yes.", "It is four.", "No!", "Blue, I think."]
RECORDS = [
    {"conversations": [{"from": "human", "value": f"Q{n}?"}, {"from": "gpt", "value": answer}]}
    for n, answer in enumerate(ANSWERS)
]
LEARNED = sorted(f"{answer}<|im_end|>" for answer in ANSWERS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("tiny"), num_hidden_layers=1)


@pytest.fixture(scope="module")
def chat(folder):
    return Chat(lexel.load(folder))


def test_a_cut_prompt_keeps_its_masks_and_labels(chat):
    messages = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A long one"}]
    whole = chat.encode(messages)
    assert [label != -100 for label in whole.labels] == list(map(bool, whole.assistant_mask))
    for limit in range(len(whole.ids) + 2):
        cut = chat.encode(messages, max_tokens=limit)
        assert (cut.ids, cut.labels) == (whole.ids[:limit], whole.labels[:limit])
        assert len(cut.sampled_mask) == len(cut.ids)


def test_features_pickle_batch_and_say_what_they_found(chat, caplog):
    features = chat.features(max_tokens=24)
    unused = pickle.dumps(features)
    rows = list(map(features, RECORDS))
    assert pickle.dumps(features) == unused
    assert {len(column) for row in rows for column in row.values()} == {24}
    assert caplog.messages == ["reading the records as ShareGPT"]
    dataset = datasets.Dataset.from_list(RECORDS)
    for batched in (False, True):
        mapped = dataset.map(pickle.loads(unused), batched=batched, remove_columns="conversations")
        assert mapped.to_list() == rows
    chat.features(max_tokens=5)(RECORDS[0])
    assert "no answer in its first 5 tokens" in caplog.text
    with pytest.raises(TypeError, match="max_length"):
        chat.features(max_length=5)


def test_a_table_lends_no_record_the_keys_of_another():
    def record(name, value):
        call = {"function": {"name": name, "arguments": {name: value}}}
        messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]
        return {"messages": messages, "tools": [{"name": name, "parameters": {name: "x"}}]}

    chat, records = Chat(lexel.load()), [record("left", 1), record("right", 2)]
    mapped = datasets.Dataset.from_list(records).map(chat.features())
    assert list(mapped["labels"]) == [chat.encode(**one).labels for one in records]
    null = record("left", None)
    assert chat.features()(null)["input_ids"] == chat.encode(**null).ids


def one_step(trainer_class, config_class, folder, dataset, options=(), **settings):
    """The batch that a real step took, and which of its places the loss depended on."""
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, pad_token="<|im_start|>")
    arguments = config_class(
        str(folder / "out"),
        max_steps=1,
        save_strategy="no",
        use_cpu=True,
        bf16=False,
        **{"gradient_checkpointing": False, "disable_tqdm": True, **settings},
    )
    options = {name: make(tokenizer) for name, make in dict(options).items()}
    trainer = trainer_class(model, args=arguments, train_dataset=dataset, **options)
    seen = {}

    def watch(module, inputs, hidden):
        if hidden.requires_grad:
            hidden.register_hook(lambda gradient: seen.update(has_loss=gradient.any(-1)))

    model.model.norm.register_forward_hook(watch)
    model.model.embed_tokens.register_forward_pre_hook(lambda _, ids: seen.update(ids=ids[0]))
    assert trainer.train().training_loss > 0
    # The state at each place predicts the next id.
    text = lexel.load(folder).decode(seen["ids"][:, 1:][seen["has_loss"][:, :-1]])
    return sorted(f"{answer}<|im_end|>" for answer in text.split("<|im_end|>")[:-1])


def same(tokenizer):
    return tokenizer


@pytest.fixture(scope="module")
def packed(folder):
    shard(RECORDS, folder / "shards", folder, chat=True)
    return open_shards(folder / "shards").packed(80)


def test_trainer_learns_only_the_answers(folder, chat, packed):
    from transformers import DataCollatorForSeq2Seq, Trainer, TrainingArguments

    mapped = datasets.Dataset.from_list(RECORDS).map(chat.features(max_tokens=2048))
    padding = {"data_collator": DataCollatorForSeq2Seq}
    assert one_step(Trainer, TrainingArguments, folder, mapped, padding) == LEARNED
    assert one_step(Trainer, TrainingArguments, folder, packed) == LEARNED


def test_trl_learns_only_the_answers(folder, chat, packed, monkeypatch):
    from trl import SFTConfig, SFTTrainer

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "cache")
    mapped = datasets.Dataset.from_list(RECORDS).map(chat.features(max_tokens=2048))
    for dataset in (mapped, packed.to_dataset()):
        options = {"processing_class": same}
        assert one_step(SFTTrainer, SFTConfig, folder, dataset, options, max_length=None) == LEARNED


def test_packed_conversations_do_not_see_each_other(folder, packed):
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, use_cache=False)
    ids, _, positions = (torch.tensor(column)[None] for column in packed[0].values())
    _, start, end = (positions[0] == 0).nonzero().flatten().tolist()
    together = model(ids, position_ids=positions).logits[:, start:end]
    assert torch.allclose(together, model(ids[:, start:end]).logits, atol=1e-4)


def test_dpo_compares_only_the_answers(folder, chat):
    from trl import DPOConfig, DPOTrainer

    pairs = [
        {"system": "S", "question": "Q?", "chosen": good, "rejected": bad}
        for good, bad in (ANSWERS[:2], ANSWERS[2:])
    ]
    mapped, trainers = datasets.Dataset.from_list(pairs).map(chat.features()), []

    def make(*arguments, **options):
        trainers.append(DPOTrainer(*arguments, **options))
        return trainers[0]

    learned = one_step(make, DPOConfig, folder, mapped, {"processing_class": same})
    assert sorted(answer.strip() for answer in learned) == LEARNED
    for name in ("prompt_ids", "chosen_ids", "rejected_ids"):
        assert list(trainers[0].train_dataset[name]) == list(mapped[name])
    cut = chat.features(max_tokens=40)(pairs[0])
    assert len(cut["prompt_ids"] + cut["rejected_ids"]) == 40
