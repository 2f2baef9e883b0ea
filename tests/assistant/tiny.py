"""Tiny models with random weights."""

import json

import tokenizers
from tokenizers import decoders, models, pre_tokenizers

import lexel

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
IDS = [(7 * n * n + 3) % 256 for n in range(40)]


def save_byte_tokenizer(folder, markers=("<|im_start|>", "<|im_end|>")):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: id for id, token in enumerate([*alphabet, "ab"])}
    tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(markers))
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"eos_token": "<|im_end|>", "chat_template": CHATML}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def save_model(folder, kind="llama", *, dtype="float32", shard="1GB", padding=0, **changes):
    """A network for the tokenizer in `folder`, or for a new one of bytes."""
    import torch
    import transformers

    if not (folder / "tokenizer.json").exists():
        save_byte_tokenizer(folder)
    tokenizer = lexel.load(folder)
    settings = {
        "vocab_size": tokenizer.vocab_size + padding,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "initializer_range": 0.15,  # so that attention, and thus a wrong RoPE, shows in the logits
        "bos_token_id": None,
        "pad_token_id": None,
        "eos_token_id": tokenizer.eos_id,
    }
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings | changes)
    network = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in network.named_parameters():
        if "norm" in name:
            weight.data.uniform_(0.5, 1.5)
    network.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    return folder


def reference_logits(folder, ids):
    import torch
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.inference_mode():
        return network(torch.tensor([ids])).logits[0, -1].numpy()


def logits_of(model, ids):
    return model._predictor.logits(list(ids), lambda: False)
