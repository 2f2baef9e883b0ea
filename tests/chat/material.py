"""Templates of each common build, small vocabularies with their markers, and conversations."""

import re
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

import lexel
from lexel.chat import Chat
from tests.material import ROOT, shared

OWN = {
    # Writes calls as JSON, and reasoning only after the last question.
    "reasoning": """
{%- set ns = namespace(last=-1) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set ns.last = loop.index0 %}{% endif %}
{%- endfor %}
{%- if tools %}{{ '<|open|>tools\n' + tools | tojson + '<|close|>\n' }}{% endif %}
{%- for m in messages %}
  {{- '<|open|>' + m.role + '\n' }}
  {%- if m.role == 'assistant' %}
    {%- if m.reasoning_content and loop.index0 > ns.last %}
      {{- '<think>' + m.reasoning_content + '</think>\n' }}
    {%- endif %}
    {{- (m.content or '').split('</think>')[-1].lstrip('\n') }}
    {%- for call in m.tool_calls or [] %}
      {{- '<tool_call>' + call.function | tojson + '</tool_call>' }}
    {%- endfor %}
  {%- else %}{{ m.content }}
  {%- endif %}
  {{- '<|close|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|open|>assistant\n' + ('<think></think>\n' if enable_thinking is false else '') }}
{%- endif %}""",
    # No header for the assistant, a BOS, JSON-encoded results, and calls in a syntax of its own.
    "brackets": """
{{- bos_token }}
{%- for m in messages %}
  {%- if m.role == 'user' %}
    {%- if tools and m == (messages | selectattr('role', 'eq', 'user') | list)[-1] %}
      {{- '[TOOLS]' + tools | tojson + '[/TOOLS]' }}
    {%- endif %}
    {{- '[ASK] ' + m.content | trim + ' [/ASK]' }}
  {%- elif m.role == 'system' %}{{ '[RULE]' + m.content + '[/RULE]' }}
  {%- elif m.role == 'tool' %}
    {{- '[GOT]' + m.content | tojson(ensure_ascii=true) + m.tool_call_id + '[/GOT]' }}
  {%- elif m.tool_calls %}
    {%- for call in m.tool_calls %}
      {{- '[DO]' + call.function.name + call.function.arguments | string }}
    {%- endfor %}{{ eos_token }}
  {%- else %}{{ ' ' + m.content | trim + eos_token }}
  {%- endif %}
{%- endfor %}""",
    # Nothing closes a turn, and the prompt is built up in a variable.
    "unclosed": """
{%- set ns = namespace(out='') %}
{%- for i in range(messages | length) %}
  {%- set ns.out = ns.out ~ '<|' ~ messages[i].role ~ '|>\n' ~ messages[i].content | trim %}
{%- endfor %}
{{- ns.out }}{{ '<|assistant|>\n' if add_generation_prompt }}""",
    "marked": """
{%- for m in messages %}
  {{- '<|' + m.role + '|>' }}
  {%- if m.role == 'assistant' %}
    {%- generation %}{{ '\n' + m.content + ' <|end|>' }}{% endgeneration %}
  {%- else %}{{ '\n' + m.content + ' <|end|>' }}
  {%- endif %}{{ '\n' }}
{%- endfor %}
{{- '<|assistant|>\n' if add_generation_prompt }}""",
    "prose": """
{%- for m in messages %}{{ m.role | capitalize }}: {{ m.content }} ###
{% endfor %}{{ 'Assistant:' if add_generation_prompt }}""",
}
SHARED = sorted(path.stem for path in (ROOT.parent / "shared/templates").glob("*.jinja"))
EVERY = [*OWN, *(SHARED or ["absent"])]

_WRITTEN_MARKER = re.compile(
    r"<[|｜][^<>\s'\"]+[|｜]>|<\w+_of_turn>|<SPECIAL_\d+>|\[/?[A-Z_]{2,}\]|\[gMASK\]|<sop>"
)
ROLE_MARKERS = ["<|system|>", "<|user|>", "<|assistant|>"]
SOFT_MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>"]
SOFT_MARKERS += ["</tool_response>"]


def source_of(name):
    return OWN.get(name) or shared(f"templates/{name}.jinja").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Pair:
    """One vocabulary and template, in Lexel and in transformers."""

    tok: object
    chat: Chat
    reference: object

    def text(self, messages, **options):
        return self.reference.apply_chat_template(messages, tokenize=False, **options)

    def ids(self, messages, **options):
        return self.reference.apply_chat_template(messages, **options)["input_ids"]

    def markers_in(self, ids):
        texts = {id: text for text, id in self.tok.markers.items()}
        return [texts[id] for id in ids if id in texts]

    def runs(self, prompt, mask=None):
        """The text of each masked stretch."""
        runs, before = [], 0
        for id, bit in zip(prompt.ids, mask or prompt.assistant_mask, strict=True):
            if bit:
                runs[len(runs) - before :] = [[*(runs[-1] if before else []), id]]
            before = bit
        return [self.tok.decode(run) for run in runs]


@cache
def _trained(style):
    text = [*OWN.values(), "the answer is four\n\nassistant user system  hello" * 20]
    if style == "bytes":
        built = tokenizers.Tokenizer(models.BPE())
        built.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        built.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=500, initial_alphabet=alphabet, show_progress=False
        )
        built.train_from_iterator(text, trainer)
        return built.to_str()
    pieces = ["▁", *(chr(code) for code in range(33, 127))]
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("▁", "a"), ("▁", "f"), ("▁", "▁"), ("e", "r")]
    tokens = [f"<0x{byte:02X}>" for byte in range(256)] + pieces + [a + b for a, b in merges]
    vocabulary = {token: id for id, token in enumerate(tokens)}
    built = tokenizers.Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    if style == "metaspace":
        built.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        built.normalizer = normalizers.Sequence(steps)
    undoing = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    built.decoder = decoders.Sequence([*undoing, decoders.Strip(" ", 1, 0)])
    return built.to_str()


@cache
def pair(name, style="bytes", normalizer=None, **flags):
    """A vocabulary with the markers of a template, given by name or as source."""
    from transformers import PreTrainedTokenizerFast

    source = name if "{" in name else source_of(name)
    built = tokenizers.Tokenizer.from_str(_trained(style))
    if normalizer:
        built.normalizer = getattr(normalizers, normalizer)()
    flags = {"normalized": False, **flags}
    special = dict.fromkeys(["<s>", "</s>", *ROLE_MARKERS, *_WRITTEN_MARKER.findall(source)])
    built.add_special_tokens([tokenizers.AddedToken(t, special=True, **flags) for t in special])
    built.add_tokens([tokenizers.AddedToken(t, normalized=False) for t in SOFT_MARKERS])
    bos = [("<s>", built.token_to_id("<s>"))]
    built.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=bos)
    reference = PreTrainedTokenizerFast(
        tokenizer_object=built, bos_token="<s>", eos_token="</s>", chat_template=source
    )
    with tempfile.TemporaryDirectory() as folder:
        reference.save_pretrained(folder)
        tok = lexel.load(Path(folder))
    return Pair(tok, Chat(tok), reference)


def user(content, **more):
    return {"role": "user", "content": content, **more}


def system(content):
    return {"role": "system", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def calling(*arguments, content=None, name="weather"):
    calls = [
        {"id": f"call0000{n}", "type": "function", "function": {"name": name, "arguments": given}}
        for n, given in enumerate(arguments)
    ]
    return assistant(content, tool_calls=calls)


def result(content):
    return {"role": "tool", "content": content, "tool_call_id": "call00000", "name": "weather"}


def tool(description="Tells the weather.", parameter="city"):
    properties = {parameter: {"type": "string", "description": description}}
    parameters = {"type": "object", "properties": properties, "required": [parameter]}
    function = {"name": "weather", "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def needed_tools(name):
    """Some templates fail without tools."""
    return [tool()] if name.endswith("tool_use") else None


TALK = [user("Hello"), assistant("First réply."), user("2 + 2?"), assistant("Second reply")]
EXCHANGE = [user("Rain?"), calling({"city": "Oslo"}), result("wet"), assistant("It rains.")]
