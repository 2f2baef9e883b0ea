"""`apply_chat_template` as transformers has it, quirks included. `lexel.chat.Chat` has none."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lexel.chat.messages import REASONING_KEYS, plain_data
from lexel.chat.tool_schema import tool_schema
from lexel.compat.batch_encoding import BatchEncoding
from lexel.compat.control_tokens import ControlTokens
from lexel.compat.editable_vocabulary import warn_once
from lexel.compat.encoding_methods import EncodingMethods
from lexel.errors import InputError
from lexel.models.model import Span

if TYPE_CHECKING:
    from lexel.chat.jinja.template import Template

Message = dict[str, Any]

# Marks where the final message ends. Templates can see it, so it is transformers' own.
_CONTINUE = "CONTINUE_FINAL_MESSAGE_TAG "


class ChatMethods(EncodingMethods):
    def apply_chat_template(
        self,
        conversation: Any,
        tools: Sequence[Any] | None = None,
        documents: Sequence[Any] | None = None,
        chat_template: str | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        tokenize: bool = True,
        sanitize_control_tokens: bool | None = None,
        padding: bool | str = False,
        truncation: bool | str = False,
        max_length: int | None = None,
        return_tensors: str | None = None,
        return_dict: bool = True,
        return_assistant_tokens_mask: bool = False,
        tokenizer_kwargs: Mapping[str, Any] | None = None,
        **variables: Any,
    ) -> Any:
        """Render and encode one conversation or a list of them. `variables` go to the template."""
        from lexel.chat.jinja.template import Template  # Jinja is slow to import

        wants_mask = return_assistant_tokens_mask
        if sanitize_control_tokens is None:
            sanitize_control_tokens = self.sanitize_control_tokens and tokenize and not wants_mask
        if wants_mask and not (return_dict and tokenize):
            raise InputError("return_assistant_tokens_mask needs tokenize and return_dict")
        if continue_final_message and (add_generation_prompt or wants_mask):
            other = "return_assistant_tokens_mask" if wants_mask else "add_generation_prompt"
            raise InputError(f"continue_final_message cannot go with {other}")
        if sanitize_control_tokens and (wants_mask or not tokenize):
            raise InputError("sanitize_control_tokens needs tokenize, and gives no assistant mask")
        template = Template(self.get_chat_template(chat_template, tools))
        if wants_mask and not template.marks_generation:
            warn_once("the chat template has no {% generation %}, so the mask is all zeros")
        is_batch = _is_batch(conversation)
        chats = [_messages(chat) for chat in (conversation if is_batch else [conversation])]
        if not all(isinstance(document, dict) for document in documents or ()):
            raise TypeError("a document is a dict with a title and a text")
        variables = _plain(variables | {"documents": documents})
        tools = None if tools is None else list(tools)
        guard = None
        if sanitize_control_tokens:
            guard = ControlTokens(self.tokenizer, self.chat_control_tokens, template.source)
            chats, tools, variables = guard.fenced([chats, tools, variables])
        variables["tools"] = tools and list(map(_schema, tools))
        variables["add_generation_prompt"] = add_generation_prompt
        variables = self.special_tokens_map | variables
        rendered = [_render(template, chat, variables, continue_final_message) for chat in chats]
        texts = [text for text, _ in rendered]
        if not tokenize:
            return texts if is_batch else texts[0]
        options: dict[str, Any] = {"padding": padding, "truncation": truncation}
        options |= {"max_length": max_length, "return_tensors": return_tensors}
        options = dict(**options, **(tokenizer_kwargs or {}))  # an option given twice is an error
        if guard:
            encoded = self._cut_and_padded(list(map(guard.encode, texts)), is_batch, **options)
        else:
            encoded = self(texts if is_batch else texts[0], add_special_tokens=False, **options)
        if wants_mask:
            masks = [_mask(encoded[row].offsets, spans) for row, (_, spans) in enumerate(rendered)]
            encoded["assistant_masks"] = masks if is_batch or return_tensors else masks[0]
            encoded.convert_to_tensors(return_tensors)
        return encoded if return_dict else encoded["input_ids"]

    def get_chat_template(
        self, chat_template: str | None = None, tools: Sequence[Any] | None = None
    ) -> str:
        """`chat_template` is a template, or the name of one of the tokenizer's."""
        own = self.chat_template
        if chat_template is not None:
            return own.get(chat_template, chat_template) if isinstance(own, dict) else chat_template
        if own is None:
            raise InputError("the tokenizer has no chat template; set chat_template or pass one")
        if isinstance(own, str):
            return own
        name = "tool_use" if tools is not None and "tool_use" in own else "default"
        if name not in own:
            raise InputError(f"no chat template is the default; pass one of {sorted(own)}")
        return own[name]

    def _cut_and_padded(
        self, rows: list[list[int]], is_batch: bool, *, truncation: bool | str, **options: Any
    ) -> BatchEncoding:
        if cut := self._truncation(truncation, options["max_length"], 0):
            kept = slice(cut.length) if cut.side == "right" else slice(-cut.length, None)
            rows = [row[kept] for row in rows]
        is_batch = is_batch or bool(options["return_tensors"])
        return self.pad({"input_ids": rows if is_batch else rows[0]}, **options)


def _render(
    template: "Template", chat: list[Message], variables: dict[str, Any], continued: bool | str
) -> tuple[str, list[Span]]:
    """The text, and the spans that `{% generation %}` wrote. `continued` can name a field."""
    messages = list(map(_with_reasoning_aliases, chat))
    if continued:
        field = continued if isinstance(continued, str) else "content"
        final = _mark_final(messages, field, template.source)
    rendered = template.render(variables | {"messages": messages})
    text = _cut_at_mark(rendered.text, final) if continued else rendered.text
    return text, rendered.generation_spans


def _is_batch(conversation: Any) -> bool:
    if not isinstance(conversation, list | tuple):
        return False
    if not conversation:
        raise InputError("the conversation is empty")
    return isinstance(conversation[0], list | tuple) or hasattr(conversation[0], "messages")


def _messages(chat: Any) -> list[Message]:
    messages = list(map(_plain, getattr(chat, "messages", chat)))
    if not all(isinstance(message, dict) for message in messages):
        raise TypeError("a message is a dict, a dataclass or a pydantic model")
    return [{key: value for key, value in m.items() if value is not None} for m in messages]


def _schema(tool: Any) -> Any:
    if inspect.isfunction(tool) or inspect.ismethod(tool):
        tool = tool_schema(tool)
    if not isinstance(tool, dict):
        raise InputError("a tool is a JSON schema, or a function with hints and a docstring")
    return _plain(tool)


def _plain(value: Any) -> Any:
    """transformers lets any object through, so one that is not data leaves a placeholder."""
    return plain_data(value, "the template's input", strict=False)


def _with_reasoning_aliases(message: Message) -> Message:
    for field in REASONING_KEYS:
        if field in message:
            return {"thinking": message[field], **message, "reasoning_content": message[field]}
    return message


def _mark_final(messages: list[Message], field: str, source: str) -> str:
    """Put the mark after the text that is to be continued, and return that text."""
    if not messages or (final := messages[-1].get(field)) is None:
        raise InputError(f"continue_final_message: the final message has no {field!r}")
    last = messages[-1]
    aliases = [name for name in REASONING_KEYS if last.get(name) == final]
    fields = aliases if field in REASONING_KEYS else [field]
    if not any(name in source for name in fields):
        raise InputError(f"continue_final_message: the chat template does not use {field!r}")
    if isinstance(final, list | tuple):
        last = next((part for part in reversed(final) if "text" in part), {})
        fields = ["text"]
        if not last:
            raise InputError("continue_final_message: the final message has no text")
    text: str = last[fields[0]]
    last.update(dict.fromkeys(fields, text + _CONTINUE))
    return text


def _cut_at_mark(text: str, final: str) -> str:
    before, mark, after = text.rpartition(_CONTINUE.strip())
    if not mark or final.strip() not in text:
        raise InputError("continue_final_message: the chat template drops the final message")
    # A template that trims the mark's space trims the message's own too.
    return before if after.startswith(" ") else before.rstrip()


def _mask(offsets: Sequence[Span], written: Iterable[Span]) -> list[int]:
    spans = iter(written)
    span = next(spans, None)
    mask = []
    for start, end in offsets:
        while span and span[1] <= start:
            span = next(spans, None)
        mask.append(1 if span and span[0] < end else 0)
    return mask
