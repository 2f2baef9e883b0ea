"""vLLM's tokenizer and its renderer of conversations, on Lexel."""

from functools import lru_cache
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.renderers import hf
from vllm.tokenizers.hf import CachedHfTokenizer, get_cached_tokenizer
from vllm.utils.async_utils import make_async

from lexel.chat import Chat
from lexel.compat.backend import Backend
from lexel.compat.transformers import swap_backend
from lexel.errors import LexelError
from lexel.tokenizer import load

# The arguments of transformers' `apply_chat_template` that are no variables of the template.
_OF_THE_CALL = {"tools", "add_generation_prompt", "continue_final_message"}
_OF_THE_CALL |= {"chat_template", "tokenize", "return_dict"}
_TEXT_PARTS = {"text", "input_text", "output_text", "thinking", "refusal"}


class LexelTokenizer:
    @staticmethod
    def from_pretrained(*arguments: Any, **options: Any) -> Any:
        # vLLM's class pickles as the tokenizer that it was made from, so that one is swapped.
        _, (inner,) = CachedHfTokenizer.from_pretrained(*arguments, **options).__reduce__()
        return get_cached_tokenizer(swap_backend(inner))


class LexelRenderer(hf.HfRenderer):  # type: ignore[misc]
    """Gives ids and not text, since in text no one can tell a marker that a user has typed."""

    def __init__(self, config: Any, tokenizer: Any) -> None:
        super().__init__(config, tokenizer)
        self._chat: Any = None
        if type(getattr(self.tokenizer, "backend_tokenizer", None)) is Backend:
            own = load(self.tokenizer)
            self._chat = lru_cache(maxsize=8)(lambda template: Chat(own, template))
        self._encode_async = make_async(self._encode, executor=self._executor)

    def render_messages(self, messages: list[Any], params: Any) -> tuple[list[Any], Any]:
        if not self._can_render(messages):
            return super().render_messages(messages, params)  # type: ignore[no-any-return]
        conversation, _, _ = hf.parse_chat_messages(
            messages, self.model_config, self._format(params)
        )
        return conversation, self._encode(conversation, params)

    async def render_messages_async(
        self, messages: list[Any], params: Any
    ) -> tuple[list[Any], Any]:
        if not self._can_render(messages):
            return await super().render_messages_async(messages, params)  # type: ignore[no-any-return]
        conversation, _, _ = await hf.parse_chat_messages_async(
            messages, self.model_config, self._format(params)
        )
        return conversation, await self._encode_async(conversation, params)

    def _can_render(self, messages: list[Any]) -> bool:
        """vLLM puts an image or a sound into the text as a marker, so those are left to it."""
        contents = (message.get("content") for message in messages)
        parts = (part for content in contents if isinstance(content, list) for part in content)
        kinds = {part.get("type") for part in parts if isinstance(part, dict)}
        config = self.model_config
        takes_media = config.is_multimodal_model or config.enable_prompt_embeds
        return self._chat is not None and not (takes_media and kinds - _TEXT_PARTS)

    def _format(self, params: Any) -> Any:
        return hf.resolve_chat_template_content_format(
            chat_template=params.chat_template,
            tools=params.chat_template_kwargs.get("tools"),
            given_format=params.chat_template_content_format,
            tokenizer=self.tokenizer,
            model_config=self.model_config,
        )

    def _encode(self, conversation: list[Any], params: Any) -> dict[str, Any]:
        options = params.get_apply_chat_template_kwargs()
        tools = options.get("tools")
        template = hf.resolve_chat_template(
            self.tokenizer, params.chat_template, tools, model_config=self.model_config
        )
        try:
            prompt = self._chat(template).encode(
                conversation,
                tools=tools,
                thinking=options.get("enable_thinking"),
                add_generation_prompt=bool(options.get("add_generation_prompt")),
                continue_final_message=bool(options.get("continue_final_message")),
                variables={name: options[name] for name in options.keys() - _OF_THE_CALL},
            )
        except (LexelError, TypeError) as error:
            raise VLLMValidationError(str(error)) from error
        return {"prompt_token_ids": prompt.ids}
