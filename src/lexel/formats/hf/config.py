"""The files beside a `tokenizer.json`: named tokens, stop ids, lengths and chat templates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lexel._support.files import find, read_text
from lexel.definition import Definition, Settings
from lexel.errors import FormatError
from lexel.formats.hf import folder as files
from lexel.formats.hf.folder import more_templates
from lexel.formats.hf.json_node import Json, Node, read_node

MAX_CONFIG_BYTES = 16 << 20

OWN_KEY = "lexel"  # in tokenizer_config.json, for what transformers has no place for
OWN_VERSION = 1
NAMES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
TOKEN_LISTS = ("additional_special_tokens", "extra_special_tokens")
_NAMED_GROUPS = ("model_specific_special_tokens", "extra_special_tokens")

# Keys that `Definition` holds in its own way, or that only describe files and classes.
_NOT_KEPT = {
    *(f"{name}_token" for name in NAMES),
    *(OWN_KEY, "added_tokens_decoder", "chat_template", "model_max_length", "max_len"),
    *("tokenizer_class", "auto_map", "backend", "name_or_path", "is_local", "local_files_only"),
    *("tokenizer_file", "fast_tokenizer_files", "vocab_file", "merges_file"),
    *("special_tokens_map_file", "add_bos_token", "add_eos_token", "add_prefix_space"),
}
_NO_LIMIT = 10**12  # transformers writes 1e30 for none

# The tokens that a class of transformers names when its config is silent.
_END = dict.fromkeys(("bos", "eos", "unk"), "<|endoftext|>")
_LLAMA = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
_ROBERTA = _LLAMA | {"sep": "</s>", "cls": "<s>", "pad": "<pad>", "mask": "<mask>"}
_BERT = {name: f"[{name.upper()}]" for name in ("unk", "sep", "pad", "cls", "mask")}
_DEBERTA = _BERT | {"bos": "[CLS]", "eos": "[SEP]"}
_USUAL_NAMES = {
    **dict.fromkeys(("gpt2", "gptneo", "gptj", "gptbigcode", "codegen", "whisper"), _END),
    **dict.fromkeys(("roberta", "bart", "longformer", "led", "xlmroberta", "camembert"), _ROBERTA),
    "clip": dict.fromkeys(("eos", "unk", "pad"), "<|endoftext|>") | {"bos": "<|startoftext|>"},
    "gptneox": _END | {"pad": "<|padding|>"},
    "qwen2": dict.fromkeys(("eos", "unk", "pad"), "<|endoftext|>"),
    "llama": _LLAMA,
    "gemma": {"bos": "<bos>", "eos": "<eos>", "unk": "<unk>", "pad": "<pad>"},
    "bert": _BERT,
    "mpnet": _ROBERTA | {"unk": "[UNK]"},
    "t5": {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"},
    "albert": _DEBERTA | {"unk": "<unk>", "pad": "<pad>"},
    **dict.fromkeys(("deberta", "debertav2"), _DEBERTA),
}
# And its other settings.
_USUAL_SETTINGS: dict[str, Json] = {
    **{family: {"padding_side": "left"} for family in ("llama", "codellama", "gemma", "cohere")},
    "bert": {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]},
    "deberta": {"model_input_names": ["input_ids", "attention_mask", "token_type_ids"]},
    "debertav2": {"model_input_names": ["input_ids", "attention_mask", "token_type_ids"]},
}
# Classes and model types whose tokenizer is another family's.
_ALIKE = {
    **dict.fromkeys(("distilbert", "electra", "convbert", "mobilebert", "squeezebert"), "bert"),
    **dict.fromkeys(("layoutlm", "lxmert", "ernie", "megatronbert", "nomicbert", "dpr"), "bert"),
    **dict.fromkeys(("dprcontextencoder", "dprquestionencoder"), "bert"),
    **dict.fromkeys(("gemma2", "gemma3", "gemma3text"), "gemma"),
    **dict.fromkeys(("gte", "xmod"), "xlmroberta"),
    "mt5": "t5",
}


@dataclass(frozen=True)
class Config:
    """A folder's settings, before its tokens have ids."""

    folder: Path
    main: Node
    token_map: Node
    family: str  # transformers' tokenizer class in short ("gpt2"), or "" if nothing tells it
    own_names: Mapping[str, str] = field(default_factory=dict)  # those that the vocabulary gives
    own_settings: Json = field(default_factory=dict)  # likewise
    has_files: bool = True  # if not, `folder` is only a name for errors

    def file(self, name: str) -> Node:
        """Another JSON file of the folder."""
        return optional_node(self.folder, name) if self.has_files else Node(None, self.folder)

    def entry(self, key: str) -> Node:
        """A key of either file. As in transformers, the map leads only in older folders."""
        both = [self.main, self.token_map]
        if not self.lists_added_tokens:
            both.reverse()
        return next((file for file in both if key in file.get(dict, {})), self.main)[key]

    def named_tokens(self) -> dict[str, Node]:
        stated = {*self.main.names(), *self.token_map.names()}
        usual = Node({**self.own_names, **_USUAL_NAMES.get(self.family, {})}, self.folder)
        found = {n: self.entry(f"{n}_token") if f"{n}_token" in stated else usual[n] for n in NAMES}
        return {name: node for name, node in found.items() if node.value is not None}

    def is_default(self, token: Node) -> bool:
        """Whether no file states this one of `named_tokens`."""
        return token.file == self.folder

    @property
    def lists_added_tokens(self) -> bool:
        """If so, transformers reads neither the map nor `added_tokens.json`."""
        return self.main["added_tokens_decoder"].value is not None

    def own_tokens(self) -> dict[str, Node]:
        """The tokens under names of the model's own, such as "image_token"."""
        files = [self.main] if self.lists_added_tokens else [self.token_map, self.main]
        found = {key: file[key] for file in files for key in file.names() if key.endswith("_token")}
        for group in (file[key] for file in files for key in _NAMED_GROUPS):
            if isinstance(group.value, dict):
                found |= {key: group[key] for key in group.names()}
        usual = {f"{name}_token" for name in NAMES}
        return {key: node for key, node in found.items() if key not in usual and _is_token(node)}

    def special_tokens(self) -> tuple[list[Node], list[Node]]:
        """Those that transformers adds, in its order: the ones with a name, and the others."""
        token_map = Node(None, self.folder) if self.lists_added_tokens else self.token_map
        named = [*replace(self, token_map=token_map).named_tokens().values()]

        def listed(file: Node, key: str) -> list[Node]:
            return [*file[key].items()] if isinstance(file[key].value, list) else []

        older, newer = TOKEN_LISTS
        extras = (listed(self.main, newer) or listed(self.main, older)) + listed(token_map, newer)
        return [*named, *self.own_tokens().values()], extras or listed(token_map, older)


def _is_token(node: Node) -> bool:
    return isinstance(node.value, str) or (isinstance(node.value, dict) and "content" in node.value)


def optional_node(folder: Path, name: str) -> Node:
    path = find(folder, name)
    return read_node(path, MAX_CONFIG_BYTES) if path else Node(None, folder / name)


def read_config(folder: Path, *, family_matters: bool) -> Config:
    main = optional_node(folder, files.CONFIG)
    if not (family := main["tokenizer_class"].get(str, "")):
        try:
            model = optional_node(folder, files.MODEL_CONFIG)
            family = model["tokenizer_class"].get(str, "") or model["model_type"].get(str, "")
        except FormatError:
            if family_matters:  # if not, this config.json may be another program's
                raise
    family = family.removesuffix("Fast").removesuffix("Tokenizer")
    family = re.sub("[-_]", "", family).lower()
    return Config(folder, main, optional_node(folder, files.TOKEN_MAP), _ALIKE.get(family, family))


def content_of(token: Node) -> str:
    """The text of a token that is given as text or as an object."""
    return (token["content"] if isinstance(token.value, dict) else token).get(str)


def read_settings(config: Config, definition: Definition) -> Settings:
    own = config.main[OWN_KEY]
    if own["version"].get(int, OWN_VERSION) != OWN_VERSION:
        raise own.unsupported(f"version {own['version'].value}, from a newer Lexel,")
    added = {token.content: token.id for token in definition.rules.added}
    named = {name: own["named_ids"][name].id() for name in own["named_ids"].names()}
    for name, token in config.named_tokens().items():
        text = content_of(token)
        if (id := added[text] if text in added else definition.model.ids.get(text)) is not None:
            named[name] = id
    size = definition.vocab_size
    named = {name: id for name, id in named.items() if id < size}
    stops = _ids(own["stop_ids"]) + _ids(config.file(files.GENERATION)["eos_token_id"])
    rest = {k: config.main[k].checked() for k in config.main.names() if k not in _NOT_KEPT}
    rest |= {key: value for key in TOKEN_LISTS if (value := config.entry(key).checked())}
    rest |= {k: token.checked() for k, token in config.own_tokens().items() if k.endswith("_token")}
    return Settings(
        named_ids=named,
        stop_ids=tuple(i for i in dict.fromkeys(stops) if 0 <= i < size and i != named.get("eos")),
        max_length=_max_length(config.main),
        chat_templates=_chat_templates(config),
        domains=_domains(own["domains"]),
        config=_USUAL_SETTINGS.get(config.family, {}) | config.own_settings | rest,
    )


def _ids(node: Node) -> list[int]:
    if node.value is None:
        return []
    return [id.get(int) for id in (node.items() if isinstance(node.value, list) else [node])]


def _max_length(config: Node) -> int | None:
    node = config["model_max_length" if "model_max_length" in config.get(dict, {}) else "max_len"]
    length = node.value if isinstance(node.value, float) else node.get(int, 0)
    return int(length) if 1 <= length < _NO_LIMIT else None


def _domains(node: Node) -> tuple[tuple[int, str], ...]:
    domains = sorted((entry["first_id"].id(), entry["name"].get(str)) for entry in node.items([]))
    if not all(name.isprintable() for _, name in domains):
        raise node.error("has a name that cannot be printed")
    return tuple(domains)


def _chat_templates(config: Config) -> Mapping[str, str]:
    """Template files replace what the JSON files hold, as in transformers."""
    paths = {path.stem: path for path in more_templates(config.folder)} if config.has_files else {}
    if config.has_files and (default := find(config.folder, files.TEMPLATE)):
        paths["default"] = default
    if paths:
        texts = {name: read_text(paths[name], MAX_CONFIG_BYTES) for name in sorted(paths)}
        return {name: text.replace("\r\n", "\n") for name, text in texts.items()}
    node = config.main["chat_template"]
    if node.value is None:
        node = config.file(files.TEMPLATE_JSON)["chat_template"]
    if isinstance(node.value, list):
        return {item["name"].get(str): item["template"].get(str) for item in node.items()}
    if isinstance(node.value, dict):
        return {name: node[name].get(str) for name in node.names()}
    return {} if node.value is None else {"default": node.get(str)}
