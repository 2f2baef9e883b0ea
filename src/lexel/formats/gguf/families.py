"""What each of llama.cpp's pre-tokenizer names stands for.

A GGUF file names its family and leaves the rest to the reader. Each entry here is what that
family's `tokenizer.json` does, since the model was trained on those ids. llama.cpp differs in
places: it skips NFC unless the file asks for it, and `ignore_merges` under some names.
"""

from dataclasses import dataclass, field, replace

from lexel.definition import (
    ByteLevel,
    Decoding,
    Digits,
    Normalizer,
    Prepend,
    PreTokenizer,
    Punctuation,
    Replace,
    Split,
    UnicodeForm,
)
from lexel.models.spelling import SPACE_MARK
from lexel.pipeline import patterns


@dataclass(frozen=True)
class Family:
    pre_tokenizers: tuple[PreTokenizer, ...] = ()
    normalizers: tuple[Normalizer, ...] = ()
    decoding: Decoding = field(default_factory=Decoding)
    ignore_merges: bool = False
    # The defaults, for a file that does not say.
    adds_bos: bool = False
    adds_eos: bool = False
    lstrip: str | None = None  # the token that swallows the spaces before it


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


def _chain(*steps: str | PreTokenizer) -> tuple[PreTokenizer, ...]:
    return (*(Split(step) if isinstance(step, str) else step for step in steps), ByteLevel())


NFC = (UnicodeForm("NFC"),)
_BY_GPT2 = ByteLevel(use_regex=True)
_EACH_DIGIT = Digits(individual=True)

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
_DEEPSEEK3_WORDS = (
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+"
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*"
    "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
)

_GPT2 = Family((_BY_GPT2,))
_NEOX = Family((_BY_GPT2,), NFC)
_STARCODER = Family((_EACH_DIGIT, _BY_GPT2))
SMOLLM3 = Family(_chain(patterns.LLAMA3), ignore_merges=True)

_BY_NAMES = {
    "gpt-2 phi-2": _GPT2,
    "roberta-bpe jina-v2-code": replace(_GPT2, adds_bos=True, adds_eos=True, lstrip="<mask>"),
    "olmo mpt": _NEOX,
    "modern-bert": replace(_NEOX, adds_bos=True, adds_eos=True, lstrip="[MASK]"),
    "smollm starcoder refact codeshell": _STARCODER,
    "command-r": replace(_STARCODER, normalizers=NFC),
    "falcon": Family(
        (Punctuation("Contiguous"), _BY_GPT2, Digits(individual=False), Split("[0-9][0-9][0-9]"))
    ),
    "llama-bpe llama3 llama-v3 lfm2": replace(SMOLLM3, adds_bos=True),
    "smaug-bpe glm4 glm5 chatglm-bpe": SMOLLM3,
    "dbrx": Family(_chain(patterns.LLAMA3)),
    "qwen2 deepseek-r1-qwen": Family(_chain(patterns.QWEN2), NFC),
    "qwen35": Family(_chain(patterns.QWEN35), NFC),
    "stablelm2": Family(_chain(patterns.QWEN2)),
    "gpt-4o llama4": Family(_chain(patterns.O200K), ignore_merges=True),
    "tekken pixtral": Family(_chain(patterns.TEKKEN), ignore_merges=True, adds_bos=True),
    "deepseek-coder": Family(
        _chain("[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_CJK, _EACH_DIGIT)
    ),
    "deepseek-llm": Family(
        _chain(
            "[\r\n]", _DEEPSEEK_CASED, _DEEPSEEK_PUNCTUATION, r"\s+$", _DEEPSEEK_CJK, _EACH_DIGIT
        )
    ),
    "deepseek-v3": Family(
        _chain(r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", _DEEPSEEK3_WORDS)
    ),
    "gemma4": sentencepiece(space_prefix=False),
}
# The first name that fits is the one that a written file gets, so the order matters.
FAMILIES = {name: family for names, family in _BY_NAMES.items() for name in names.split()}
