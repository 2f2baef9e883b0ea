"""Replacing a transformers model's embeddings and head with those of another vocabulary."""

from collections.abc import Iterable
from typing import Any

import torch
import transformers

import lexel
from lexel.adapt.transplant import probes
from lexel.adapt.transplant.blends import Pieces
from lexel.adapt.transplant.counting import align
from lexel.adapt.transplant.respelling import bare_symbols, in_old_ids
from lexel.adapt.transplant.rows import embedding_rows, head_rows
from lexel.assistant.model_loader import check_rows
from lexel.errors import InputError
from lexel.tokenizer import runtime_of

_SAMPLE_CHARACTERS = 40_000_000
_CHARACTERS_PER_TOKEN = 4
_SAMPLING = ("do_sample", "temperature", "top_p", "top_k", "min_p", "repetition_penalty")


@torch.no_grad()  # type: ignore[untyped-decorator]
def transplant(
    model: Any, old: "lexel.Tokenizer", new: "lexel.Tokenizer", texts: Iterable[str] | None
) -> None:
    """Move `model` from `old` to `new`, in place."""
    _check(model, old)
    pieces = Pieces(in_old_ids(old, new), frozenset(new.markers.values()), old.vocab_size)
    layers = model.get_input_embeddings(), model.get_output_embeddings()
    embeddings, head = (layer.weight[: old.vocab_size].float().cpu() for layer in layers)
    if texts is None and not pieces.merged:
        embeddings, head = pieces.plain_rows(embeddings, -1), pieces.plain_rows(head, 0)
    else:
        with probes.ready_to_read(model):
            sample = _sample(model, old, () if texts is None else texts)
            counted = align(old, new, pieces.spellings, sample)
            ids = counted.old_ids
            read = probes.read(model, ids, probes.states_wanted(model, len(ids)))
            read.rows.mul_(probes.logit_scale(model, read))  # so that logits are states times rows
            merged = [pieces.spellings[id] for id in pieces.merged]
            contexts = probes.context_rows(model, (embeddings, head), opening(old), merged)
        bare = bare_symbols(old, new)
        embeddings = embedding_rows(embeddings, pieces, counted, contexts[0], bare)
        head = head_rows(head, pieces, counted, contexts[1], read)
    _replace_rows(model, embeddings, head, pieces)
    _rename_ids(model, new)


def opening(tokenizer: "lexel.Tokenizer") -> list[int]:
    """Ids to stand before a text, so that a model reads its first token as it would any other."""
    line_break = tokenizer.encode("\n", add_special_tokens=False)
    return [*runtime_of(tokenizer).rules.post_processor.prefix, *line_break]


def untie(model: Any) -> None:
    """Give the head weights of its own."""
    head = model.get_output_embeddings()
    if head.weight is model.get_input_embeddings().weight:
        head.weight = torch.nn.Parameter(head.weight.data.clone(), head.weight.requires_grad)
    for config in (model.config, model.config.get_text_config()):
        config.tie_word_embeddings = False
    model.all_tied_weights_keys = model.get_expanded_tied_weights_keys(all_submodels=True)


def randomize(model: Any) -> None:
    """Give the embeddings and the head random weights: the baseline that a transplant must beat."""
    deviation = getattr(model.config, "initializer_range", 0.02)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight.data.normal_(0, deviation)


def _check(model: Any, old: "lexel.Tokenizer") -> None:
    is_model = isinstance(model, transformers.PreTrainedModel)
    if not (is_model and model.can_generate()) or model.config.is_encoder_decoder:
        raise InputError(
            f"cannot resize a {type(model).__name__}; load the model with AutoModelForCausalLM"
        )
    check_rows(old, len(model.get_input_embeddings().weight), "the model")


def _sample(model: Any, old: "lexel.Tokenizer", texts: Iterable[str]) -> list[str]:
    """The first of `texts`. Where they are too few, the model writes more."""
    sample, room = [], _SAMPLE_CHARACTERS
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"each of texts must be a str, not {type(text).__name__}")
        sample.append(text[:room])
        if (room := room - len(text)) <= 0:
            break
    if _SAMPLE_CHARACTERS - room < probes.states_needed(model) * _CHARACTERS_PER_TOKEN:
        written = probes.own_ids(model, opening(old))
        sample += [old.decode(ids, skip_special_tokens=True, skip_unknown=True) for ids in written]
    return sample


def _replace_rows(model: Any, embeddings: torch.Tensor, head: torch.Tensor, pieces: Pieces) -> None:
    if (bias := model.get_output_embeddings().bias) is not None:
        bias = pieces.plain_rows(bias[: pieces.old_size, None].cpu(), 0)[:, 0]
    model.get_input_embeddings().padding_idx = None
    model.resize_token_embeddings(len(head), mean_resizing=False)
    if not torch.equal(embeddings, head):
        untie(model)
    model.get_input_embeddings().weight.copy_(embeddings)
    model.get_output_embeddings().weight.copy_(head)
    if bias is not None:
        model.get_output_embeddings().bias.copy_(bias)


def _rename_ids(model: Any, new: "lexel.Tokenizer") -> None:
    """Give the configs the new special ids. Any setting but those for sampling may hold old ids."""
    ids = {"bos_token_id": new.bos_id, "eos_token_id": new.eos_id, "pad_token_id": new.pad_id}
    model.config.get_text_config().update(ids)
    settings = model.generation_config.to_diff_dict()
    sampling = {name: settings[name] for name in _SAMPLING if name in settings}
    model.generation_config = transformers.GenerationConfig(
        **ids | {"eos_token_id": list(new.stop_ids) or None},
        **(sampling if sampling.get("do_sample") else {}),
    )
