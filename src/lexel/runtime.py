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
    from lexel.pipeline.pieces import Pipeline
    from lexel.pipeline.step_decoder import StepDecoder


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

            self.encoder = general.GeneralEncoder(
                self.kernel, self.pipeline, compiled.read_definition
            )
        self.decoder: Kernel | StepDecoder = self.kernel
        if self.kernel.has_decoder_steps:
            from lexel.pipeline import step_decoder

            self.decoder = step_decoder.StepDecoder(self.kernel, compiled.read_definition)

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
        """The ids of one piece of a byte-level vocabulary, which only the model looks at."""
        return self.kernel.encode_pieces([piece], False)

    def words(self, text: str) -> list[int]:
        """For each id, without BOS or EOS, the number of its piece or added token."""
        return self.encoder.encode_with_offsets(text, False, False, NO_LIMIT, True)[2]

    def describe(self) -> dict[str, object]:
        """The facts that `lexel inspect` shows."""
        from lexel.compiler.description import describe

        return describe(self.definition) | {
            "instruction_set": self.kernel.instruction_set,
            "fingerprint": self.compiled.fingerprint,
        }
