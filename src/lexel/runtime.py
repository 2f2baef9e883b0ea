"""A compiled tokenizer at work: what Lexel's own code may use of a `Tokenizer`.

`import lexel` loads this module, so slow imports are made where they are used.
"""

from __future__ import annotations

from lexel._kernel import NO_LIMIT, Kernel
from lexel._support import arguments
from lexel._support.lazy import lazy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lexel.compiler.tokenizer_bin import CompiledTokenizer
    from lexel.definition import Definition, Rules, Settings
    from lexel.pipeline.general import GeneralEncoder
    from lexel.pipeline.offsets import KernelOffsets, Tokens
    from lexel.pipeline.pieces import Pipeline


class Runtime:
    """Get one with `lexel.tokenizer.runtime_of`. It is not public."""

    def __init__(self, compiled: CompiledTokenizer, cache_bytes: int) -> None:
        self.compiled = compiled
        instruction_set = arguments.instruction_set()
        self.cache_bytes = arguments.cache_size(cache_bytes)
        try:
            self.kernel = Kernel(compiled.tables, instruction_set, self.cache_bytes)
        except ValueError as error:
            raise compiled.damaged(error) from None
        self.encoder: Kernel | GeneralEncoder = self.kernel
        if not self.kernel.is_native:
            from lexel.pipeline import general

            self.encoder = general.GeneralEncoder(self.kernel, self.pipeline)

    @property
    def definition(self) -> Definition:
        """The first use reads the whole vocabulary, which `rules` and `settings` do not."""
        return self.compiled.definition

    @property
    def rules(self) -> Rules:
        return self.compiled.rules

    @property
    def settings(self) -> Settings:
        return self.compiled.settings

    @lazy
    def pipeline(self) -> Pipeline:
        from lexel.pipeline.pieces import Pipeline

        return Pipeline(self.rules)

    def encode_part(self, text: str | bytes, *, plain: bool, at_start: bool) -> list[int]:
        """The ids, without BOS or EOS, of text that follows a marker unless it is `at_start`."""
        return self.encoder.encode(text, False, plain, NO_LIMIT, 0, at_start)

    def encode_piece(self, piece: bytes) -> list[int]:
        """The ids of one of the pipeline's pieces, which only the model looks at."""
        return self._offsets.encode_piece(piece)

    def encode_with_offsets(
        self, text: str | bytes, add_special_tokens: bool, plain: bool, max_tokens: int
    ) -> Tokens:
        if self.kernel.spells_its_text:  # there is nothing to align
            return self.kernel.encode_with_offsets(text, add_special_tokens, plain, max_tokens)
        from lexel.pipeline.offsets import with_special_tokens

        arguments.one_text(text)
        try:
            ids, spans = self._offsets.encode(text, plain, max_tokens)
        except IndexError:
            raise self.compiled.damaged("its tables contradict its definition") from None
        if add_special_tokens:
            ids, spans = with_special_tokens(self.rules.post_processor, (ids, spans))
        return ids[:max_tokens], spans[:max_tokens]

    def describe(self) -> dict[str, object]:
        """The facts that `lexel inspect` shows."""
        from lexel.compiler.scanners import describe

        return describe(self.definition) | {
            "instruction_set": self.kernel.instruction_set,
            "fingerprint": self.compiled.fingerprint,
        }

    @lazy
    def _offsets(self) -> KernelOffsets:
        from lexel.pipeline.offsets import KernelOffsets

        compiled = self.compiled  # a closure over `self` would keep the file mapped after its use
        return KernelOffsets(self.kernel, self.pipeline, lambda: compiled.definition)
