"""A model with its tokenizer: conversations in, replies out."""

import threading
from collections.abc import Generator
from dataclasses import replace

import lexel
from lexel.assistant.backends.backend import Backend, Predictor
from lexel.assistant.generate import prompting, suggestions
from lexel.assistant.generate.loop import generate
from lexel.assistant.generate.prompting import Messages, Prompter, ReplyPlan
from lexel.assistant.generate.sampling import Sampler
from lexel.assistant.options import Options
from lexel.assistant.outputs import ContextError, Delta, Reply
from lexel.assistant.request_queue import Ticket, queue_of
from lexel.chat import Chat
from lexel.chat.messages import read_history


class Model:
    """Made by `open_model`. It keeps no history, and threads that share it take turns."""

    def __init__(self, name: str, backend: Backend, tokenizer: "lexel.Tokenizer", chat: Chat):
        self.name = name  # short, such as "SmolLM3-3B-Q4_K_M"
        self.tokenizer = tokenizer
        self.chat = chat
        self.context = backend.context  # the window, in tokens
        self.sampling = backend.sampling  # the model's own defaults for `Options`
        self._prompter = Prompter(tokenizer, chat, self.context)
        self.can_think = self._prompter.can_think  # if not, `Options.thinking` changes nothing
        self._predictor = Predictor(backend)
        tokens = tokenizer.vocabulary()
        self._unused_ids = [id for id, token in enumerate(tokens) if not token]
        self._unused_ids += range(len(tokens), backend.vocab_size)

    def stream(
        self,
        messages: Messages,
        options: Options | None = None,
        *,
        tools: Messages | None = None,
        fit: bool = False,
        cancel: threading.Event | None = None,
    ) -> Generator[Delta | Reply, None, None]:
        """The reply to OpenAI-style `messages`: any number of `Delta`, then one `Reply`.

        Bad input raises at once, before the first event is asked for. A prompt that is too long
        is a `ContextError`, unless `fit` lets the oldest turns be dropped. Setting `cancel` ends
        the stream with what there is so far; closing the generator just stops it.
        """
        plan = self._prompter.plan(read_history(messages), _or_default(options), tools, fit)
        return self._run(plan, cancel, optional=False)

    def reply(
        self,
        messages: Messages,
        options: Options | None = None,
        *,
        tools: Messages | None = None,
        fit: bool = False,
        cancel: threading.Event | None = None,
    ) -> Reply:
        """The last event of `stream`."""
        *_, reply = self.stream(messages, options, tools=tools, fit=fit, cancel=cancel)
        assert isinstance(reply, Reply)
        return reply

    def suggest(
        self,
        messages: Messages,
        options: Options | None = None,
        *,
        tools: Messages | None = None,
        cancel: threading.Event | None = None,
    ) -> list[str]:
        """Up to three questions that the user might ask after the answer that ends `messages`.

        Pass that answer's `options` and `tools`, so that the KV cache is reused. It stops as soon
        as a stream waits for the model.
        """
        history, options = read_history(messages), _or_default(options)
        if not (asked := prompting.last_question(history)):
            return []
        # Another mode would change the system prompt and empty the KV cache. So the mode stays,
        # and a budget of 0 skips the reasoning.
        brief = replace(
            options,
            thinking="on" if prompting.wants_thought(history, options) else "off",
            thinking_budget=0,
            continue_final_message=False,
            stop=(f"\n{suggestions.COUNT + 1}.",),
            tool_choice="none" if options.tool_choice == "none" else "auto",
        )
        history.append({"role": "user", "content": suggestions.REQUEST})
        try:
            plan = self._prompter.plan(history, brief, tools, fit=True)
        except ContextError:
            return []
        # Set only now, so that the history is cut where it was cut for the answer.
        brief = replace(plan.options, max_tokens=suggestions.MAX_TOKENS)
        plan = replace(plan, options=brief, answer_start=suggestions.ANSWER_START)
        events = self._run(plan, cancel, optional=True)
        text = "".join(e.text for e in events if isinstance(e, Delta) and e.kind == "text")
        return suggestions.questions(text, asked)

    def _run(
        self, plan: ReplyPlan, cancel: threading.Event | None, *, optional: bool
    ) -> Generator[Delta | Reply, None, None]:
        sampler = Sampler(plan.options, self.sampling, plan.ids, self._unused_ids)
        ticket = Ticket((cancel or threading.Event()).is_set, optional)
        with queue_of(self).turn(ticket) as cancelled:
            reply = yield from generate(plan, self._predictor, sampler, cancelled)
        yield reply  # outside the turn, because many callers never resume the stream after it


def _or_default(options: Options | None) -> Options:
    if not isinstance(options, Options | None):
        raise TypeError(f"options is an Options, not {type(options).__name__}")
    return options or Options()
