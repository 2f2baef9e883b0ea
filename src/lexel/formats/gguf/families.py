"""What each of llama.cpp's pre-tokenizer names stands for.

A GGUF file names its family and leaves the rest to the reader. Each entry here is what that
family's `tokenizer.json` does, since the model was trained on those ids; where that is not known,
it is what llama.cpp does. docs/gguf.md says which is which, and where the two differ.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from lexel.decoders import WordPieceDecoder
from lexel.definition import (
    BertNormalizer,
    BertPreTokenizer,
    ByteLevel,
    Decoding,
    Digits,
    Lowercase,
    Metaspace,
    Normalizer,
    Precompiled,
    Prepend,
    PreTokenizer,
    Punctuation,
    Replace,
    Split,
    Strip,
    UnicodeForm,
    Whitespace,
    WhitespaceSplit,
)
from lexel.models.spelling import SPACE_MARK
from lexel.pipeline import patterns

PrependScheme = Literal["always", "first", "never"]


@dataclass(frozen=True)
class Family:
    pre_tokenizers: tuple[PreTokenizer, ...] = ()
    normalizers: tuple[Normalizer, ...] = ()
    decoding: Decoding = field(default_factory=Decoding)
    ignore_merges: bool = False
    writes_unknown: bool = False  # for a character that has no token and no byte fallback
    # The defaults, for a file that does not say.
    adds_bos: bool = False
    adds_eos: bool = False
    lstrip: str | None = None  # the token that swallows the spaces before it
    stops: tuple[str, ...] = ()  # markers that end a reply only in this family


def sentencepiece(*, space_prefix: bool) -> Family:
    marking = Replace(" ", SPACE_MARK)
    return Family(
        normalizers=(Prepend(SPACE_MARK), marking) if space_prefix else (marking,),
        decoding=Decoding(
            byte_level=False,
            space_mark=SPACE_MARK,
            byte_tokens=True,
            strip_first_space=space_prefix,
        ),
        adds_bos=True,
    )


def wordpiece(*, lowercase: bool, strip_accents: bool) -> Family:
    normalizer = BertNormalizer(strip_accents=strip_accents, lowercase=lowercase)
    return Family(
        (BertPreTokenizer(),), (normalizer,), Decoding(False, steps=(WordPieceDecoder(),))
    )


def unigram(charsmap: str, prepend: PrependScheme, *, remove_extra_spaces: bool) -> Family:
    normalizers: tuple[Normalizer, ...] = (Precompiled(charsmap),) if charsmap else ()
    steps: tuple[PreTokenizer, ...] = (Metaspace(prepend=prepend),)
    if remove_extra_spaces and prepend == "always":
        steps = (WhitespaceSplit(), *steps)
    elif remove_extra_spaces:
        normalizers += (Strip(left=True, right=True), Replace(" {2,}", " ", is_regex=True))
    decoding = Decoding(False, SPACE_MARK, strip_first_space=prepend != "never")
    return Family(steps, normalizers, decoding, adds_eos=True, lstrip="<mask>")


def _chain(*steps: str | PreTokenizer) -> tuple[PreTokenizer, ...]:
    return (*(Split(step) if isinstance(step, str) else step for step in steps), ByteLevel())


NFC = (UnicodeForm("NFC"),)
_BY_GPT2 = ByteLevel(use_regex=True)
_EACH_DIGIT = Digits(individual=True)

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_TRIPLES = r"\p{N}{1,3}"
_HAN_AND_KANA = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"

_DEEPSEEK_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
_DEEPSEEK_PUNCTUATION = "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"
_DEEPSEEK_CASED = (
    "\\s?[A-Za-z\xb5\xc0-\xd6\xd8-\xf6\xf8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af"
    "\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1"
    "\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd"
    "\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d"
    "\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4"
    "\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec"
    "\u1ff2-\u1ff4\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128"
    "\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b"
    "\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787"
    "\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a"
    "\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943]+"
)
_DEEPSEEK3_LETTERS = (
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+"
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
)
_DEEPSEEK3 = _DEEPSEEK3_LETTERS + "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
_SPARK = _DEEPSEEK3_LETTERS + "| ?[\\p{P}\\p{S}]+|[\r\n]|\\s+(?!\\S)|\\s+"
_AFMOE_SCRIPTS = (
    "[\u4e00-\u9fff\u3040-\u30ff\u3400-\u4dbf\uf900-\ufaff\uff65-\uff9f\u2f00-\u2fdf]+"
    "|[\u0e00-\u0e7f]+|[\u0e80-\u0eff]+|[\u1780-\u17ff]+|[\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff]+"
    "|[\uac00-\ud7af\u1100-\u11ff]+"
)
_YOUTU_SCRIPTS = (
    "[\uac00-\ud7a3\u3131-\u318e]+"
    "|[\uff01\u2026\u201c\u201d\u2018\u2019\u2014\uff1a\uff1b\uff0c\u3001-\u303f\ufe30-\ufe4f]+"
    f"|[\u3105-\u312f]+|{_HAN_AND_KANA}"
)
_BLOOM = " ?[^(\\s|[.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c])]+"
_EXAONE_MOE = (
    rf"{_CONTRACTION}|{_LEAD}(?:\p{{L}}\p{{M}}*(?: \p{{L}}\p{{M}}*)*)+|\p{{N}}|{_SIGNS}[\r\n/]?"
    r"|\s*[\r\n]|\s+(?!\S)|\s+"
)
_FLINT = rf"{patterns.cased_words()}| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_SPACES}"

# These are a published pattern with one part changed.
_JAIS2_RUNS = "".join(rf"\s{{{2**power}}}(?!\S)|" for power in range(9, 1, -1))
_JAIS2 = patterns.LLAMA3.replace(r"\s+(?!\S)|\s+", _JAIS2_RUNS + r"\s{1,2}(?!\S)|\s{1}")
_K2_HORIZON = patterns.LLAMA3.replace(r"\p{L}+", "[\\p{L}\\p{M}\u200c\u200d]+")
_SEED = patterns.QWEN2.replace(rf"{_SIGNS}[\r\n]*", _SIGNS)
_UFAKZEKA = patterns.QWEN2.removeprefix(f"{_CONTRACTION}|")
_YOUTU = patterns.O200K.replace(_TRIPLES, r"\p{N}")
_TEKKEN_NUM3 = patterns.TEKKEN.replace(
    r"|\p{N}|", r"|\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2}|"
)

_GPT2 = Family((_BY_GPT2,))
_NEOX = Family((_BY_GPT2,), NFC)
_STARCODER = Family((_EACH_DIGIT, _BY_GPT2))
SMOLLM3 = Family(_chain(patterns.LLAMA3), ignore_merges=True)
_TEKKEN = Family(_chain(patterns.TEKKEN), ignore_merges=True, adds_bos=True)
_GEMMA = sentencepiece(space_prefix=False)

_BY_NAMES = {
    # GPT-2's pattern.
    "gpt-2 phi-2 a.x-4.0 exaone4 gigachat granite-docling jais mellum trillion": _GPT2,
    "jina-de jina-es jina-v1-en": _GPT2,
    "jina-v2-de jina-v2-es": replace(_GPT2, lstrip="<mask>"),
    "roberta-bpe jina-v2-code": replace(_GPT2, adds_bos=True, adds_eos=True, lstrip="<mask>"),
    "olmo mpt": _NEOX,
    "modern-bert": replace(_NEOX, adds_bos=True, adds_eos=True, lstrip="[MASK]"),
    "smollm starcoder refact codeshell mellum2 minerva-7b": _STARCODER,
    "command-r": replace(_STARCODER, normalizers=NFC),
    "exaone": replace(_STARCODER, normalizers=(UnicodeForm("NFKC"),)),
    "falcon": Family(
        (Punctuation("Contiguous"), _BY_GPT2, Digits(individual=False), Split("[0-9][0-9][0-9]"))
    ),
    "chameleon": Family(
        (
            *map(Split, ("<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]|    |  ")),
            *(_EACH_DIGIT, Punctuation(), _BY_GPT2),
        ),
        adds_bos=True,
    ),
    # Llama 3's.
    "llama-bpe llama3 llama-v3 lfm2 falcon3 falcon-h1 jina-v5-nano midm-2.0": replace(
        SMOLLM3, adds_bos=True
    ),
    "smaug-bpe glm4 glm5 chatglm-bpe": SMOLLM3,
    "dbrx": Family(_chain(patterns.LLAMA3)),
    "minicpm5": Family(_chain(_TRIPLES, patterns.LLAMA3), adds_bos=True),
    "jais-2": Family(_chain(_JAIS2)),
    "k2-horizon": Family(_chain(_K2_HORIZON)),
    # Qwen's.
    "qwen2 deepseek-r1-qwen bailingmoe bailingmoe2 llada-moe": Family(_chain(patterns.QWEN2), NFC),
    "stablelm2 domyn-edge f2llmv2 grok-2 hunyuan kormo megrez solar-open": Family(
        _chain(patterns.QWEN2)
    ),
    "qwen35": Family(_chain(patterns.QWEN35), NFC),
    "seed-coder": Family(_chain(_SEED), NFC),
    "laguna": Family(
        _chain(Split(r"(?:\r?\n)+(?!\r?\n)", "MergedWithNext"), patterns.QWEN2), adds_bos=True
    ),
    "exaone-moe": Family(_chain(_EXAONE_MOE)),
    "ufakzeka": Family(_chain(_UFAKZEKA)),
    # Those that cut before a capital: o200k's and Tekken's.
    "gpt-4o llama4 granite-embed-multi-97m inkling2": Family(
        _chain(patterns.O200K), ignore_merges=True
    ),
    "kanana2 talkie": Family(_chain(patterns.O200K)),
    "minimax-m2": Family(_chain(patterns.O200K), NFC),
    "tiny_aya cohere2moe": Family(_chain(r"\d{1,3}(?=(?:\d{3})*\b)", patterns.O200K)),
    "kimi-k2": Family(_chain(patterns.KIMI), ignore_merges=True),
    "youtu": Family(_chain(_YOUTU_SCRIPTS, _YOUTU), ignore_merges=True),
    "flint": Family(_chain(_TRIPLES, _HAN_AND_KANA, _FLINT), stops=("<|user|>", "<|observation|>")),
    "tekken pixtral": _TEKKEN,
    "tekken-num3": replace(_TEKKEN, pre_tokenizers=_chain(_TEKKEN_NUM3)),
    "nemotron-3.5-embed": replace(
        _TEKKEN, normalizers=(Replace("[\u200c", "["), Replace("<\u200c", "<"))
    ),
    # DeepSeek's chains.
    "deepseek-coder": Family(
        _chain("[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_CJK, _EACH_DIGIT)
    ),
    "deepseek-llm": Family(
        _chain(
            "[\r\n]", _DEEPSEEK_CASED, _DEEPSEEK_PUNCTUATION, r"\s+$", _DEEPSEEK_CJK, _EACH_DIGIT
        )
    ),
    "deepseek-v3 hunyuan-dense hy_v4 joyai-llm": Family(
        _chain(_TRIPLES, _HAN_AND_KANA, _DEEPSEEK3)
    ),
    "spark2_5": Family(_chain(_TRIPLES, _HAN_AND_KANA, _SPARK, _EACH_DIGIT)),
    "afmoe": Family(_chain(r"\d{1,3}(?=(?:\d{3})*(?!\d))", _AFMOE_SCRIPTS, _DEEPSEEK3)),
    # BLOOM's pattern, and SuperBPE's, whose tokens span words.
    "bloom gpt3-finnish poro-chat": Family(_chain(_BLOOM)),
    "viking": Family(_chain(_BLOOM, _EACH_DIGIT)),
    "superbpe": Family(_chain(r"\p{N}+", r"(?=(\d{3})+(?!\d))")),
    "zonos3": Family(_chain(r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)")),
    # BPE over characters rather than bytes.
    "gemma4 granite-embed-multi-311m": _GEMMA,
    "domyn-small sarvam-moe": replace(_GEMMA, adds_bos=False),
    "mmbert": replace(_GEMMA, pre_tokenizers=(Metaspace(),), adds_eos=True, lstrip="<mask>"),
    "soprano": Family(
        (_EACH_DIGIT, Split(r"\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+")),
        (Lowercase(), Replace(r"\s+", " ", is_regex=True)),
        Decoding(byte_level=False),
        writes_unknown=True,
    ),
    "whitespace": Family(
        (Whitespace(),), decoding=Decoding(False, steps=(WordPieceDecoder(None, cleanup=False),))
    ),
}
FAMILIES = {name: family for names, family in _BY_NAMES.items() for name in names.split()}
