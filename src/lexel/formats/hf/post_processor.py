"""The post-processor of a `tokenizer.json`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from lexel.definition import PostProcessor
from lexel.formats.hf.json_node import Json, Node, shown
from lexel.formats.hf.steps import MAX_STEPS, byte_level_json, sequence_json, steps_in


def read_post_processor(node: Node) -> PostProcessor:
    adders: list[PostProcessor] = []
    trims: list[bool] = []
    for kind, step in steps_in(node, "processors"):
        if kind == "TemplateProcessing":
            adders.append(_template(step))
        elif kind in ("RobertaProcessing", "BertProcessing"):
            # The reference tells these two apart by their keys, whatever their type says.
            roberta = {"trim_offsets", "add_prefix_space"} <= step.get(dict).keys()
            first, last = _second(step["cls"]).id(), _second(step["sep"]).id()
            layout = roberta_post_processor if roberta else bert_post_processor
            adders.append(layout(first, last))
            if roberta and step["trim_offsets"].get(bool):
                trims.append(step["add_prefix_space"].get(bool))
        elif kind != "ByteLevel":
            raise step.unsupported(shown(kind))
        elif step["trim_offsets"].get(bool):
            trims.append(step["add_prefix_space"].get(bool))
    if len(adders) > 1 or len(trims) > 1:
        raise node.unsupported("adding tokens or trimming offsets twice")
    post_processor = adders[0] if adders else PostProcessor()
    return replace(post_processor, trim_offsets=bool(trims), trim_keeps_prefix_space=any(trims))


def roberta_post_processor(first: int, last: int) -> PostProcessor:
    pair: tuple[int | str, ...] = (first, "A", last, last, "B", last)
    return PostProcessor((first,), (last,), tuple((part, 0) for part in pair))


def post_processor_json(post_processor: PostProcessor, names: Sequence[str | None]) -> Json | None:
    """A template is always written: transformers makes up its own for a file that has none."""

    def item(part: int | str, type_id: int) -> Json:
        if isinstance(part, str):
            return {"Sequence": {"id": part, "type_id": type_id}}
        return {"SpecialToken": {"id": names[part], "type_id": type_id}}

    single: list[int | str] = [*post_processor.prefix, "A", *post_processor.suffix]
    tokens = {names[id]: id for id in post_processor.ids}
    template = {
        "type": "TemplateProcessing",
        "single": [item(part, 0) for part in single],
        "pair": [item(*entry) for entry in post_processor.pair],
        "special_tokens": {t: {"id": t, "ids": [id], "tokens": [t]} for t, id in tokens.items()},
    }
    trim = byte_level_json(post_processor.trim_keeps_prefix_space)
    return sequence_json(
        "processors", [trim, template] if post_processor.trim_offsets else [template]
    )


def _second(node: Node) -> Node:
    if len(node.get(list)) != 2:
        raise node.error("should be a token and its id")
    return list(node.items())[1]


def bert_post_processor(first: int, last: int) -> PostProcessor:
    return PostProcessor((first,), (last,), ((first, 0), ("A", 0), (last, 0), ("B", 1), (last, 1)))


def _template(node: Node) -> PostProcessor:
    single = [part for part, _ in _layout(node["single"], node["special_tokens"])]
    if [part for part in single if isinstance(part, str)] != ["A"]:
        raise node["single"].unsupported("a template that does not hold the text exactly once")
    ids = tuple(part for part in single if isinstance(part, int))
    cut = single.index("A")
    return PostProcessor(ids[:cut], ids[cut:], _layout(node["pair"], node["special_tokens"]))


def _layout(node: Node, tokens: Node) -> tuple[tuple[int | str, int], ...]:
    layout: list[tuple[int | str, int]] = []
    for item in node.items():
        if "Sequence" in item.get(dict):
            part = item["Sequence"]
            layout.append((part["id"].choice(("A", "B")), part["type_id"].id()))
        else:
            part = item["SpecialToken"]
            ids = tokens[part["id"].get(str)]["ids"].items()
            ids = islice(ids, MAX_STEPS + 1)
            layout += [(id.id(), part["type_id"].id()) for id in ids]
        if len(layout) > MAX_STEPS:
            raise node.error(f"is over the limit of {MAX_STEPS} tokens")
    return tuple(layout)
