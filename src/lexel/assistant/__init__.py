"""A local model behind Lexel's tokenizer: ids go in, ids come out.

    model = open_model("SmolLM3-3B-Q4_K_M.gguf")
    for event in model.stream(messages, Options(thinking="off")):
        ...  # any number of Delta, then one Reply

Importing this package loads no model library.
"""

from lexel._support.renamed import keep_old_modules
from lexel.assistant.chat_model import Model
from lexel.assistant.conversion.to_gguf import convert
from lexel.assistant.model_loader import open_model
from lexel.assistant.options import Options
from lexel.assistant.outputs import ContextError, Delta, Logprob, Reply
from lexel.assistant.tool_loop import Assistant, ToolResult
from lexel.assistant.voice.sentences import Sentences
from lexel.assistant.voice.speech import Listener, Speaker

__all__ = [
    "Assistant",
    "ContextError",
    "Delta",
    "Listener",
    "Logprob",
    "Model",
    "Options",
    "Reply",
    "Sentences",
    "Speaker",
    "ToolResult",
    "convert",
    "open_model",
]

keep_old_modules(__name__, {"assistant": "tool_loop", "replies": "outputs"})
