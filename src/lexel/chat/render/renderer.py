"""Choosing a tokenizer's template for one request, and rendering messages with it."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from lexel.chat.messages import Message, read_messages
from lexel.chat.render.bound_template import TOOL_VARIABLES, BoundTemplate
from lexel.chat.render.chat_options import Options, Variables, make_variables
from lexel.chat.render.markers import Markers
from lexel.chat.render.preparing import Preparer
from lexel.chat.render.prompt import Draft
from lexel.chat.render.template_runs import run_template
from lexel.chat.syntaxes import style_of
from lexel.errors import InputError
from lexel.tokenizer import Tokenizer, runtime_of


class Renderer:
    """One template, under options that have been checked."""

    def __init__(self, bound: BoundTemplate, options: Options) -> None:
        if unknown := sorted(map(str, set(options.trusted) - bound.roles.keys())):
            raise InputError(f"trusted names the unknown role {unknown[0]!r:.40}")
        self.bound = bound
        self.options = options
        self._preparers: dict[object, Preparer] = {}

    @cached_property
    def variables(self) -> Variables:
        return make_variables(self.bound, self.options)

    def draft(self, given: object, prompt: bool, continued: bool, *, masked: bool = True) -> Draft:
        if not (messages := read_messages(given, self.bound.roles)):
            raise InputError("the conversation has no messages")
        last = messages[-1]
        if continued and prompt:
            raise InputError("pass continue_final_message or add_generation_prompt, not both")
        if continued and (last.calls or not isinstance(last.content, str)):
            raise InputError(f"{last.place} cannot be continued, since it does not end in text")
        preparer = self.preparer(map(self.flags_of, messages) if self.bound.flags.words else ())
        prepared = [preparer.prepare(one, continued=continued and one is last) for one in messages]
        return run_template(
            preparer, prepared, self.variables, prompt=prompt, continued=continued, masked=masked
        )

    def flags_of(self, message: Message) -> tuple[str, str]:
        """The message's role as the template sees it, and the mode flags in its text."""
        role = self.bound.roles[message.role]
        if role in ("system", "user") and isinstance(message.content, str):
            return role, " ".join(self.bound.flags.found(message.content))
        return role, ""

    def preparer(self, flagged: Iterable[tuple[str, str]] = ()) -> Preparer:
        """The preparer for the mode that each role's latest flags select."""
        latest = {role: flags for role, flags in flagged if flags}
        if (key := tuple(latest.items())) not in self._preparers:
            behaviour = self.bound.behaviour(self.variables.plain, latest)
            with_tools = [name for name in TOOL_VARIABLES if self.variables.plain.get(name)]
            syntax = behaviour.calls.syntaxes.get(style_of(with_tools, self.options.tool_style))
            self._preparers[key] = Preparer(self.bound, behaviour, self.options, syntax)
        return self._preparers[key]


class TemplateOwner:
    """The base of `Chat`, which holds its templates."""

    def __init__(self, tokenizer: Tokenizer, template: str | None) -> None:
        markers = Markers(tokenizer)
        sources = _sources(runtime_of(tokenizer).settings.chat_templates, template)
        self._templates = [BoundTemplate(markers, source) for source in sources]


def renderer_of(chat: TemplateOwner, options: Options) -> Renderer:
    """The way in for Lexel's own code, which keeps `Chat`'s public names few."""
    return Renderer(chat._templates[0 if options.tools is None else -1], options)  # noqa: SLF001


def _sources(own: Mapping[str, str], given: object) -> list[str]:
    """The template to use, followed by the one for conversations with tools if there is one."""
    names = ", ".join(own) or "none"
    if given is None:
        if not own:
            raise InputError("this tokenizer has no chat template; pass one as template=")
        if "default" not in own and len(own) > 1:
            raise InputError(f"this tokenizer has no default chat template; name one of {names}")
        return [own[name] for name in ("default", "tool_use") if name in own] or [*own.values()]
    if not isinstance(given, str):
        raise TypeError(f"template is a str or a Path, not {type(given).__name__}")
    if given not in own and "{{" not in given and "{%" not in given:
        raise InputError(
            f"template {given!r:.60} is neither Jinja source nor a name (the tokenizer has "
            f"{names}); give a file as a pathlib.Path"
        )
    return [own.get(given, given)]
