"""The normalizer, pre-tokenizer, post-processor and decoder of a `tokenizer.json`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import Literal, get_args

from lexel import definition as steps
from lexel.definition import Behavior, Decoding, Normalizer, PostProcessor, PreTokenizer
from lexel.errors import InputError
from lexel.formats.hf.json_node import Json, Node, shown
from lexel.pipeline.regex import finder

MAX_STEPS = 64

_SCHEMES: tuple[Literal["always", "first", "never"], ...] = ("always", "first", "never")
# The fields of steps that the file has other names for.
_KEYS = {
    "left": "strip_left",
    "right": "strip_right",
    "text": "prepend",
    "individual": "individual_digits",
    "prepend": "prepend_scheme",
}


def read_normalizers(node: Node) -> tuple[Normalizer, ...]:
    return tuple(_normalizer(kind, step) for kind, step in _steps(node, "normalizers"))


def read_pre_tokenizers(node: Node) -> tuple[PreTokenizer, ...]:
    pre_tokenizers: list[PreTokenizer] = []
    for kind, step in _steps(node, "pretokenizers"):
        if kind in ("ByteLevel", "Metaspace") and steps.ByteLevel in map(type, pre_tokenizers):
            raise step.unsupported(f"{kind} after ByteLevel")
        pre_tokenizers.append(_pre_tokenizer(kind, step))
    return tuple(pre_tokenizers)


def read_post_processor(node: Node) -> PostProcessor:
    adders: list[PostProcessor] = []
    trims: list[bool] = []
    for kind, step in _steps(node, "processors"):
        if kind == "TemplateProcessing":
            adders.append(_template(step))
        elif kind in ("RobertaProcessing", "BertProcessing"):
            # The reference tells these two apart by their keys, whatever their type says.
            roberta = {"trim_offsets", "add_prefix_space"} <= step.get(dict).keys()
            first, last = _second(step["cls"]).id(), _second(step["sep"]).id()
            layout = roberta_post_processor if roberta else _bert_post_processor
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


def read_decoding(node: Node) -> Decoding:
    decoding = Decoding(byte_level=False)
    joined = False  # whether the tokens are one text by now
    for kind, step in _steps(node, "decoders"):
        fresh = not joined and decoding.space_mark is None
        if kind == "ByteLevel" and fresh and not decoding.byte_tokens:
            decoding, joined = Decoding(), True
        elif kind == "ByteFallback" and not joined:
            decoding = replace(decoding, byte_tokens=True)
        elif kind == "Fuse":
            joined = True
        elif kind == "Metaspace" and fresh:
            metaspace = _metaspace(step)
            strip = metaspace.prepend != "never"
            decoding = replace(decoding, space_mark=metaspace.replacement, strip_first_space=strip)
        elif kind == "Replace" and not (decoding.space_mark or decoding.byte_level):
            mark, is_regex = _pattern(step["pattern"])
            if is_regex or len(mark) != 1 or step["content"].get(str) != " ":
                raise step.unsupported("a Replace of anything but one character by a space")
            decoding = replace(decoding, space_mark=mark)
        elif kind == "Strip" and joined and not decoding.strip_first_space:
            amounts = step["start"].get(int), step["stop"].get(int)
            if step["content"].get(str) != " " or amounts not in ((0, 0), (1, 0)):
                raise step.unsupported("a Strip of anything but one leading space")
            decoding = replace(decoding, strip_first_space=amounts == (1, 0))
        else:
            known = kind in ("ByteLevel", "ByteFallback", "Metaspace", "Replace", "Strip")
            raise step.unsupported(f"{kind} at this place in the chain" if known else shown(kind))
    return decoding


def steps_json(members: str, chain: Sequence[Normalizer | PreTokenizer]) -> Json | None:
    return _sequence(members, [_step_json(step) for step in chain])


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
    trim = _byte_level_json(post_processor.trim_keeps_prefix_space)
    return _sequence("processors", [trim, template] if post_processor.trim_offsets else [template])


def decoder_json(decoding: Decoding) -> Json | None:
    chain: list[Json] = []
    if decoding.space_mark:
        chain.append(_step_json(steps.Replace(decoding.space_mark, " ")))
    if decoding.byte_tokens:
        chain.append({"type": "ByteFallback"})
    chain.append(_byte_level_json(True) if decoding.byte_level else {"type": "Fuse"})
    if decoding.strip_first_space:
        chain.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return _sequence("decoders", chain)


def _sequence(members: str, chain: list[Json]) -> Json | None:
    return {"type": "Sequence", members: chain} if len(chain) > 1 else next(iter(chain), None)


def _step_json(step: Normalizer | PreTokenizer) -> Json:
    if isinstance(step, steps.UnicodeForm):
        return {"type": step.form}
    if isinstance(step, steps.ByteLevel):
        return _byte_level_json(step.add_prefix_space, use_regex=step.use_regex)
    fields = {_KEYS.get(name, name): value for name, value in asdict(step).items()}
    if isinstance(step, steps.Split | steps.Replace):
        fields["pattern"] = {"Regex" if fields.pop("is_regex") else "String": step.pattern}
    return {"type": type(step).__name__, **fields}


def _byte_level_json(prefix_space: bool, *, use_regex: bool = True) -> Json:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


def _steps(node: Node, members: str) -> list[tuple[str, Node]]:
    """The type and fields of each step, with sequences laid flat."""

    def flat(step: Node) -> Iterator[tuple[str, Node]]:
        if (kind := step["type"].get(str)) != "Sequence":
            yield kind, step
            return
        for member in step[members].items():
            yield from flat(member)

    chain = [] if node.value is None else list(islice(flat(node), MAX_STEPS + 1))
    if len(chain) > MAX_STEPS:
        raise node.error(f"is over the limit of {MAX_STEPS} steps")
    return chain


def _normalizer(kind: str, node: Node) -> Normalizer:
    match kind:
        case "NFC" | "NFD" | "NFKC" | "NFKD":
            return steps.UnicodeForm(kind)
        case "Lowercase":
            return steps.Lowercase()
        case "StripAccents":
            return steps.StripAccents()
        case "Strip":
            return steps.Strip(node["strip_left"].get(bool), node["strip_right"].get(bool))
        case "Prepend":
            if not node["prepend"].get(str):
                raise node.unsupported("a Prepend of nothing")
            return steps.Prepend(node["prepend"].get(str))
        case "Replace":
            pattern, is_regex = _pattern(node["pattern"])
            return steps.Replace(pattern, node["content"].get(str), is_regex)
    raise node.unsupported(shown(kind))


def _pre_tokenizer(kind: str, node: Node) -> PreTokenizer:
    match kind:
        case "Split":
            pattern, is_regex = _pattern(node["pattern"])
            behavior = node["behavior"].choice(get_args(Behavior))
            return steps.Split(pattern, behavior, node["invert"].get(bool), is_regex)
        case "Digits":
            return steps.Digits(node["individual_digits"].get(bool))
        case "Punctuation":
            return steps.Punctuation(node["behavior"].choice(get_args(Behavior), "Isolated"))
        case "ByteLevel":
            adds_space = node["add_prefix_space"].get(bool)
            return steps.ByteLevel(adds_space, node["use_regex"].get(bool, True))
        case "Metaspace":
            return _metaspace(node)
    raise node.unsupported(shown(kind))


def _metaspace(node: Node) -> steps.Metaspace:
    if len(mark := node["replacement"].get(str)) != 1:
        raise node["replacement"].error("should be one character")
    prepends = node["add_prefix_space"].get(bool, True)
    scheme = node["prepend_scheme"].choice(_SCHEMES, "always" if prepends else "never")
    if not prepends and scheme != "never":
        raise node.error("has an add_prefix_space that contradicts its prepend_scheme")
    return steps.Metaspace(mark, scheme, node["split"].get(bool, True))


def _pattern(node: Node) -> tuple[str, bool]:
    is_regex = "Regex" in node.get(dict)
    pattern = node["Regex" if is_regex else "String"].get(str)
    try:
        finder(pattern, is_regex)
    except InputError as error:
        raise node.error(f"cannot be used: {error}") from None
    return pattern, is_regex


def _second(node: Node) -> Node:
    if len(node.get(list)) != 2:
        raise node.error("should be a token and its id")
    return list(node.items())[1]


def _bert_post_processor(first: int, last: int) -> PostProcessor:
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
