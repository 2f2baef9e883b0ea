"""Small tokenizers, built with the reference from random combinations of its parts."""

import json
import random
from functools import cache

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from lexel.pipeline import patterns
from tests.random_text import random_text, random_texts

MARK = "\u2581"
KNOWN_PATTERNS = [patterns.GPT2, patterns.LLAMA3, patterns.CL100K, patterns.QWEN2]
KNOWN_PATTERNS += [patterns.QWEN35, patterns.O200K, patterns.TEKKEN, patterns.INTEGERS]
OTHER_PATTERNS = [r"\p{N}{1,3}", r"\s+", r"\w+|[^\w\s]+", r"\d{1,2}+", r"\b", r"e*", r"(?=\p{Lu})"]
OTHER_PATTERNS += [
    r"[一-龥]+",
    r" ?[^(\s|[.,!?…。])]+",
    r"\s+$",
    r"^.",
    r"[[:alpha:]]+|",
    r"(?i)ß|É",
]
BEHAVIORS = ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
# No two become alike under a normalizer, and none vanishes, except whitespace under Strip.
CONTENTS = ["<m>", "<m>>", "[X]", "<|end|>", "the", "hen", "b", "a b", "\xe9!", "\u4f60", "12", "#"]
BLANK_CONTENTS = ["  ", "\n", "\n\n"]


MODELS = ["BPE", "affixed BPE", "WordPiece", "Unigram", "WordLevel"]
# Keys that are removed, that grow, that span a grapheme or more, and that start a longer one.
ODD_RULES = [
    ("\x04", ""),
    ("7", "seven"),
    ("\r", "\n"),
    ("e\u0301", "\xe9"),
    ("ab", "c"),
    ("\u0323", ""),
]
ODD_RULES += [
    ("\u3000", " "),
    ("\xe9", "e "),
    ("\u0600", "N"),
    ("the", "  T"),
    ("\u4f60\u597d", ""),
]


@cache
def charsmap(rules):
    """SentencePiece's own table of this name, or one of these keys and replacements."""
    sentencepiece.set_min_log_level(1)
    source = {"rule_name": rules} if isinstance(rules, str) else {"norm_map": list(rules)}
    spec = sentencepiece.SentencePieceNormalizer(**source).serialized_normalizer_spec()
    return NormalizerSpec.FromString(spec).precompiled_charsmap


def random_tokenizer(seed, *, usual=False, model="BPE"):
    """A `tokenizers.Tokenizer`. A `usual` one normalizes and splits as a known family does."""
    rng = random.Random(seed)
    byte_level = rng.random() < (0.6 if model == "BPE" else 0.2)
    steps, splitters = (_usual_chain if usual else _any_chain)(rng, byte_level)
    if usual and model != "BPE" and not byte_level:
        steps, splitters = _encoder_chain(rng)
    tokenizer = Tokenizer(models.BPE())
    if steps:
        tokenizer.normalizer = normalizers.Sequence(steps)
    if splitters:
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(splitters)
    complete = rng.random() < 0.4 + 0.4 * usual
    tokenizer.model = _model(rng, tokenizer, model, byte_level, complete)
    tokenizer.add_special_tokens(["<s>", "</s>"])
    harmless = normalizers.NFC | normalizers.NFD | normalizers.Lowercase | normalizers.Prepend
    strips = not all(isinstance(step, harmless) for step in steps)
    for content in rng.sample(CONTENTS + BLANK_CONTENTS, rng.randint(0, 5)):
        names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
        flags = {name: rng.random() < 0.3 for name in names}
        if content in BLANK_CONTENTS:
            # The reference panics if such a token lies in the spaces that another has taken.
            flags |= {"lstrip": False, "normalized": flags["normalized"] and not strips}
        tokenizer.add_tokens([AddedToken(content, **flags)])
    tokenizer.post_processor = _processor(rng, *map(tokenizer.token_to_id, ["<s>", "</s>"]))
    tokenizer.decoder = decoders.ByteLevel() if byte_level else _decoder(rng, model)
    return Tokenizer.from_str(tokenizer.to_str())


def texts_for(tokenizer, seed, count):
    """Random texts that hold the tokenizer's added tokens."""
    added = sorted(token.content for token in tokenizer.get_added_tokens_decoder().values())
    return random_texts(seed, count, extra=added)


def save(tokenizer, folder):
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def without_markers(tokenizer, markers):
    """What `plain` should equal: the same ids, with `markers` no longer matched."""
    file = json.loads(tokenizer.to_str())
    for token in file["added_tokens"]:
        if token["content"] in markers and token["content"] not in dict(file["model"]["vocab"]):
            token.update(content=f"\U0010fffd{token['id']}\U0010fffd")  # holds the id, never occurs
    file["added_tokens"] = [t for t in file["added_tokens"] if t["content"] not in markers]
    return Tokenizer.from_str(json.dumps(file))


def _coin(rng):
    return rng.random() < 0.5


def _metaspace(rng):
    return pre_tokenizers.Metaspace(MARK, rng.choice(["always", "first", "never"]), _coin(rng))


def _usual_chain(rng, byte_level):
    if byte_level:
        split = pre_tokenizers.Split(Regex(rng.choice(KNOWN_PATTERNS)), "isolated")
        gpt2 = pre_tokenizers.ByteLevel(add_prefix_space=rng.random() < 0.3)
        spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        chains = [[split, spell]] * 3 + [[gpt2], [pre_tokenizers.Digits(True), gpt2]]
        return [normalizers.NFC()] * (rng.random() < 0.3), rng.choice(chains)
    replace = normalizers.Replace(" ", MARK)
    llama = [normalizers.Prepend(MARK), replace], []
    gemma = [replace], [pre_tokenizers.Split(" ", "merged_with_previous")] * _coin(rng)
    return rng.choice([llama, gemma, ([], [_metaspace(rng)]), ([], [_metaspace(rng)])])


def _encoder_chain(rng):
    precompiled, words = (
        normalizers.Precompiled(charsmap("nmt_nfkc")),
        pre_tokenizers.WhitespaceSplit(),
    )
    squeeze = normalizers.Replace(Regex(" {2,}"), rng.choice([" ", MARK]))
    bert = [normalizers.BertNormalizer(lowercase=_coin(rng))], [pre_tokenizers.BertPreTokenizer()]
    xlm = [precompiled], [words, _metaspace(rng)]
    t5 = [precompiled, normalizers.Strip(False, True), squeeze], [_metaspace(rng)]
    return rng.choice([bert, bert, xlm, t5, ([normalizers.NFKC()], [pre_tokenizers.Whitespace()])])


def _any_chain(rng, byte_level):
    steps = [_normalizer(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
    splitters = [_splitter(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
    if not byte_level:
        for _ in range(rng.choice([0, 1, 1, 1, 1, 2])):
            splitters.insert(rng.randint(0, len(splitters)), _metaspace(rng))
        return steps, splitters
    if rng.random() < 0.1:
        splitters.append(_metaspace(rng))
    splitters.append(pre_tokenizers.ByteLevel(add_prefix_space=_coin(rng), use_regex=_coin(rng)))
    return steps, splitters + [_splitter(rng)] * (rng.random() < 0.2)


def _normalizer(rng):
    plain = [normalizers.NFC, normalizers.NFD, normalizers.NFKC, normalizers.NFKD]
    plain += [
        normalizers.Lowercase,
        normalizers.StripAccents,
        normalizers.Nmt,
        normalizers.ByteLevel,
    ]
    replacements = [(" ", MARK), ("\r\n", "\n"), ("'", ""), (".", "\u3002 "), (Regex(" {2,}"), " ")]
    replacements += [(Regex(r"(?<=\d)(?=\d)"), ","), (Regex(r"\s+"), " ")]
    others = [normalizers.Replace(*rng.choice(replacements)) for _ in range(2)]
    others += [normalizers.Strip(_coin(rng), _coin(rng))]
    others += [normalizers.Prepend(rng.choice([MARK, " ", "a "]))]
    others += [normalizers.BertNormalizer(*(_coin(rng) for _ in range(4))) for _ in range(2)]
    others += [normalizers.Precompiled(charsmap(rules)) for rules in ("nmt_nfkc", (*ODD_RULES,))]
    return rng.choice([kind() for kind in plain] + others)


def _splitter(rng):
    pattern = Regex(rng.choice(rng.choice([KNOWN_PATTERNS, OTHER_PATTERNS, OTHER_PATTERNS])))
    literal = rng.choice([" ", "e", "..", "\xe9", ""])
    return rng.choice(
        [
            pre_tokenizers.Split(pattern, "isolated"),
            pre_tokenizers.Split(pattern, rng.choice(BEHAVIORS), _coin(rng)),
            pre_tokenizers.Split(literal, rng.choice(BEHAVIORS), _coin(rng)),
            pre_tokenizers.Digits(_coin(rng)),
            pre_tokenizers.Punctuation(rng.choice(BEHAVIORS)),
            rng.choice([pre_tokenizers.Whitespace(), pre_tokenizers.WhitespaceSplit()]),
            rng.choice([pre_tokenizers.BertPreTokenizer(), pre_tokenizers.FixedLength(3)]),
            rng.choice(
                [pre_tokenizers.CharDelimiterSplit("e")] * 5 + [pre_tokenizers.UnicodeScripts()]
            ),
        ]
    )


def _model(rng, tokenizer, kind, byte_level, complete):
    text = "".join(random_text(rng) for _ in range(20))
    if tokenizer.normalizer:
        text = tokenizer.normalizer.normalize_str(text)
    split = tokenizer.pre_tokenizer.pre_tokenize_str(text) if tokenizer.pre_tokenizer else []
    words = [list(word) for word, _ in split] or [list(text or "a")]
    seen = sorted({MARK, *text, *(c for word in words for c in word)})
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet()) if byte_level else seen
    if kind != "BPE":
        return _OTHER_MODELS[kind](rng, words, alphabet, byte_level)
    tokens = [c for c in alphabet if complete or rng.random() < 0.9]
    fallback = rng.random() < 0.1 if byte_level else complete or _coin(rng)
    if fallback:
        tokens += [f"<0x{byte:02X}>" for byte in range(256) if complete or rng.random() < 0.9]
    unk = "<unk>" if rng.random() < (0.2 if byte_level else 0.8) else None
    tokens += [unk] * bool(unk) + ["<s>", "</s>"] * _coin(rng)
    options = {"byte_fallback": fallback} | ({"unk_token": unk} if unk else {})
    return _bpe(rng, words, tokens, **options)


def _bpe(rng, words, tokens, **options):
    """Merges of neighbours in sample text, at times out of order or spelling a token twice."""
    prefix = options.get("continuing_subword_prefix", "")
    known, merges = dict.fromkeys(tokens), []
    for _ in range(rng.randint(0, 300)):
        word = rng.choice(words)
        at = rng.randrange(len(word))
        pair = word[at : at + 2]
        usable = all(part in known and not part.startswith("<0x") for part in pair)
        if len(pair) == 2 and usable and len("".join(pair)) < 20:
            word[at : at + 2] = [pair[0] + pair[1].removeprefix(prefix)]
            known[word[at]] = None
            merges.append(tuple(pair))
    if rng.random() < 0.3:
        rng.shuffle(merges)
    whole = ["".join(word) for word in rng.choices(words, k=5) if len(word) < 20]
    tokens = list(known | dict.fromkeys(whole))  # the last are out of the merges' reach
    if _coin(rng):
        rng.shuffle(tokens)
    options |= {"fuse_unk": _coin(rng), "ignore_merges": _coin(rng)}
    return models.BPE(_numbered(tokens), merges, **options)


def _affixed_bpe(rng, words, alphabet, byte_level):
    # An affix that is also ordinary text makes one token readable in two ways.
    prefix, suffix = rng.choice([("##", ""), ("", "</w>"), ("#", "e"), ("t", "</w>"), ("", "'")])
    forms = [start + c + end for c in alphabet for start in ("", prefix) for end in ("", suffix)]
    tokens = [form for form in dict.fromkeys(forms) if rng.random() < 0.95] + ["<unk>"]
    words = [[word[0], *(prefix + c for c in word[1:])] for word in words]
    words = [[*word[:-1], word[-1] + suffix] for word in words]
    affixes = {"continuing_subword_prefix": prefix, "end_of_word_suffix": suffix}
    options = {name: affix for name, affix in affixes.items() if affix}
    return _bpe(rng, words, tokens, **options, **({"unk_token": "<unk>"} if _coin(rng) else {}))


def _parts(rng, words, alphabet):
    """Characters, stretches of the words, whole words, and the usual special tokens."""
    parts = [c for c in alphabet if rng.random() < 0.9] + ["<s>", "</s>", "<m>"] * _coin(rng)
    for word in rng.choices(words, k=200):
        start = rng.choice([0, rng.randrange(len(word))])
        parts.append("".join(word[start : start + rng.choice([2, 2, 3, 5, 20])]))
    return parts


def _wordpiece(rng, words, alphabet, byte_level):
    prefix, parts = rng.choice(["##", "##", "", "t", "\xe9"]), _parts(rng, words, alphabet)
    tokens = [start + part for part in parts for start in ("", prefix) if rng.random() < 0.9]
    options = {
        "continuing_subword_prefix": prefix,
        "max_input_chars_per_word": rng.choice([4, 100]),
    }
    return models.WordPiece(_numbered(["<unk>", *tokens]), unk_token="<unk>", **options)


def _unigram(rng, words, alphabet, byte_level):
    fallback = not byte_level and _coin(rng)
    tokens = ["<unk>", *_parts(rng, words, alphabet)]  # some are there twice
    tokens += [f"<0x{byte:02X}>" for byte in range(256) if fallback and rng.random() < 0.99]
    score = rng.choice([lambda: -float(rng.randint(1, 4)), lambda: rng.uniform(-14, 1)])
    return models.Unigram([(token, score()) for token in tokens], 0, fallback)


def _word_level(rng, words, alphabet, byte_level):
    return models.WordLevel(_numbered(["<unk>", *_parts(rng, words, alphabet)]), "<unk>")


def _numbered(tokens):
    return {token: id for id, token in enumerate(dict.fromkeys(tokens))}


_OTHER_MODELS = dict(
    zip(MODELS[1:], [_affixed_bpe, _wordpiece, _unigram, _word_level], strict=True)
)


def _processor(rng, bos, eos):
    template = processors.TemplateProcessing(
        single=rng.choice(["<s> $A", "$A </s>", "<s> <s> $A </s>", "$A"]),
        pair="<s> $A </s> $B:1 </s>:1",
        special_tokens=[("<s>", bos), ("</s>", eos)],
    )
    trim = processors.ByteLevel(add_prefix_space=_coin(rng), trim_offsets=rng.random() < 0.8)
    roberta = processors.RobertaProcessing(("</s>", eos), ("<s>", bos), _coin(rng), _coin(rng))
    bert = processors.BertProcessing(("</s>", eos), ("<s>", bos))
    chains = [processors.Sequence([trim, template]), processors.Sequence([template, trim])]
    return rng.choice([None, template, trim, roberta, bert, *chains])


def _decoder(rng, model):
    if model != "BPE" and rng.random() < 0.7:
        steps = [decoders.WordPiece(cleanup=_coin(rng)), decoders.BPEDecoder(), decoders.Fuse()]
        steps += [decoders.CTC("<unk>", "e", _coin(rng)), decoders.Strip("t", 2, 0)]
        steps += [decoders.Replace(Regex(" +"), "_"), decoders.Replace("he", "")]
        return decoders.Sequence(rng.sample(steps, rng.choice([1, 1, 2, 3])))
    llama = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    metaspace = decoders.Metaspace(MARK, rng.choice(["always", "first", "never"]))
    chains = [llama, [*llama, decoders.Strip(" ", 1, 0)], [metaspace, decoders.ByteFallback()]]
    return decoders.Sequence(rng.choice(chains))
