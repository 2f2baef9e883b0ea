"""A folder that holds a SentencePiece model, and leaves the rest to a class of transformers."""

from dataclasses import replace
from pathlib import Path

from lexel import definition as steps
from lexel.definition import MAX_VOCAB_SIZE, AddedToken, Definition, Rules
from lexel.errors import UnsupportedError
from lexel.formats.hf.class_tokens import added_tokens, class_post_processor
from lexel.formats.hf.config import Config, read_config, read_settings
from lexel.formats.hf.folder import TOKENIZER
from lexel.formats.hf.json_node import shown
from lexel.formats.sentencepiece import reader

# The classes that keep the library's ids. XLM-R's, for one, moves them all up by one.
_FAMILIES = ("", "llama", "gemma", "t5", "albert", "debertav2")


def read(path: Path) -> Definition:
    config = read_config(path.parent, family_matters=True)
    if config.family in ("mistral", "mixtral"):
        config = replace(config, family="llama")
    if config.family not in _FAMILIES:
        raise UnsupportedError(
            f"{config.folder}: the class {shown(config.family)} may number its tokens otherwise "
            f"than {path.name} does; save it with transformers, which writes a {TOKENIZER}, "
            f"or load {path.name} itself for the ids of the sentencepiece library"
        )
    bare = reader.read(path)
    (step,) = bare.rules.normalizers
    assert isinstance(step, steps.SentencePieceNormalizer)
    listed = added_tokens(config, bare.spellings, _extra_ids(config, bare))
    # transformers cuts its tokens out of the raw text. Other symbols stay the library's to find.
    symbols = set(step.protected) - {token.content for token in listed if token.is_marker}
    added = {token.id: token for token in bare.rules.added}
    added |= {t.id: replace(t, normalized=False) for t in listed if t.content not in symbols}
    tokens = tuple(added[id] for id in sorted(added))
    names = {name: bare.spellings[id] or "" for name, id in bare.settings.named_ids.items()}
    config = replace(config, own_names=names)
    rules = replace(bare.rules, added=tokens, post_processor=class_post_processor(config, tokens))
    step = replace(step, protected=tuple(s for s in step.protected if s in symbols))
    definition = Definition(bare.model, _with_steps(rules, config, step))
    return replace(definition, settings=read_settings(config, definition))


def _extra_ids(config: Config, bare: Definition) -> list[AddedToken]:
    """T5's sentinels follow the pieces, last first."""
    node = config.main["extra_ids"]
    count = node.get(int, 100) if config.family == "t5" else 0
    if not 0 <= count <= MAX_VOCAB_SIZE - bare.vocab_size:
        raise node.error(f"should be from 0 to {MAX_VOCAB_SIZE - bare.vocab_size:,}")
    pieces = set(bare.spellings)
    texts = [text for n in range(count) if (text := f"<extra_id_{n}>") not in pieces]
    return [AddedToken(id, t, special=True) for id, t in enumerate(texts[::-1], bare.vocab_size)]


def _with_steps(rules: Rules, config: Config, step: steps.SentencePieceNormalizer) -> Rules:
    """`rules`, with what the class does to a text before and around the library's `step`."""
    options, family = config.main, config.family
    before: list[steps.Normalizer] = []
    if family == "albert":
        before += [steps.Replace("``", '"'), steps.Replace("''", '"')]
        if not options["keep_accents"].get(bool, False):
            before += [steps.UnicodeForm("NFKD"), steps.StripAccents()]
    if options["do_lower_case"].get(bool, family == "albert"):
        if family not in ("albert", "debertav2"):
            raise options["do_lower_case"].unsupported(f"for this class and no {TOKENIZER}, true")
        before.append(steps.Lowercase())
    for key in ("split_by_punct", "sp_model_kwargs"):
        if options[key].value:
            raise options[key].unsupported(f"without a {TOKENIZER}, {shown(options[key].value)}")
    if family == "llama" and step.dummy_space == "prefix":
        if not options["add_prefix_space"].get(bool, True):
            step = replace(step, dummy_space="none")
            rules = replace(rules, decoding=replace(rules.decoding, strip_first_space=False))
        elif not options["legacy"].get(bool, True):  # no space is put after an added token
            step = replace(step, dummy_space="none")
            rules = replace(rules, pre_tokenizers=(steps.Metaspace(prepend="first", split=False),))
    return replace(rules, normalizers=(*before, step))
