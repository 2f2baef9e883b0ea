"""Lexel: an exact and very fast tokenizer for language models.

The names in a package's `__all__` are public. Everything else may change.
"""

from lexel._support.lazy import lazy_names
from lexel.batch import Batch
from lexel.errors import LexelError
from lexel.tokenizer import Tokenizer, load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lexel.chunks import Chunk
    from lexel.healing.healer import Healed
    from lexel.stream import DecodeStream
    from lexel.tags import check_dcot_tags

__all__ = [
    "Batch",
    "Chunk",
    "DecodeStream",
    "Healed",
    "LexelError",
    "Tokenizer",
    "check_dcot_tags",
    "load",
]

# These are imported on first use, which keeps `import lexel` to a millisecond or two.
_HOMES = {
    "Chunk": "chunks",
    "DecodeStream": "stream",
    "Healed": "healing.healer",
    "check_dcot_tags": "tags",
}
_PACKAGES = ("adapt", "assistant", "chat", "compat", "corpus", "integrations", "train")

if not TYPE_CHECKING:
    __getattr__ = lazy_names(__name__, _HOMES | dict.fromkeys(_PACKAGES))
