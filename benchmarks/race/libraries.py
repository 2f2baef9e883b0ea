"""Each library's fastest file format and fastest calls.

The start-up row times the imports, so this module imports nothing until it is asked to.
`folder` holds tokenizer.json and whatever `prepare` has made of it.
"""


class Library:
    """The calls that most of the libraries share."""

    @staticmethod
    def prepare(folder):
        """Convert tokenizer.json to a format that loads faster."""

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def encode_batch(self, texts):
        return self.tokenizer.encode_batch_flat(texts, add_special_tokens=False)

    def unpack(self, batch):
        """Each text's ids in a result of `encode_batch`. This is not timed."""
        import numpy

        ids, offsets = batch
        return numpy.split(numpy.frombuffer(ids, "<u4"), numpy.frombuffer(offsets, "<i8")[1:-1])

    def decode(self, ids):
        return self.tokenizer.decode(ids, skip_special_tokens=False)


class Lexel(Library):
    @staticmethod
    def prepare(folder):
        import lexel

        lexel.load(f"{folder}/tokenizer.json").save_pretrained(f"{folder}/lexel")

    def __init__(self, folder, cores):
        import lexel

        self.tokenizer = lexel.load(f"{folder}/lexel/tokenizer.bin")

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def encode_batch(self, texts):
        return self.tokenizer.encode_batch(texts, add_special_tokens=False)

    def unpack(self, batch):
        return batch.tolist()

    def encode_with_offsets(self, text):
        return self.tokenizer.encode_with_offsets(text, add_special_tokens=False)


class Gigatoken(Library):
    def __init__(self, folder, cores):
        import gigatoken

        self.tokenizer = gigatoken.Tokenizer(f"{folder}/tokenizer.json").backend
        self.parallel = cores > 1

    def encode(self, text):
        return self.tokenizer.encode(text).tolist()

    def encode_batch(self, texts):
        return self.tokenizer.encode_batch(texts, parallel=self.parallel)

    def unpack(self, batch):
        return batch.tolist()

    def decode(self, ids):
        return self.tokenizer.decode(ids).decode()


class Tokenizers1(Library):
    def __init__(self, folder, cores):
        import tokenizers

        self.tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").compile()

    def encode_batch(self, texts):
        return self.tokenizer.encode_batch(texts, add_special_tokens=False)

    def unpack(self, batch):
        return [encoding.ids for encoding in batch]


class Reference(Tokenizers1):
    def __init__(self, folder, cores):
        import tokenizers

        self.tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")

    def encode(self, text):
        return self.encode_batch([text])[0].ids

    def encode_batch(self, texts):
        return self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)

    def encode_with_offsets(self, text):
        encoding = self.tokenizer.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets


class Fastokens(Library):
    def __init__(self, folder, cores):
        import fastokens

        self.tokenizer = fastokens.Tokenizer.from_file(f"{folder}/tokenizer.json")


class Snaptokens(Library):
    @staticmethod
    def prepare(folder):
        import snaptokens

        snaptokens.Tokenizer.from_file(f"{folder}/tokenizer.json", tkz_cache=True)

    def __init__(self, folder, cores):
        import snaptokens

        self.tokenizer = snaptokens.Tokenizer.from_file(f"{folder}/tokenizer.tkz")


class Tokie(Library):
    @staticmethod
    def prepare(folder):
        import tokie

        tokie.Tokenizer.from_json(f"{folder}/tokenizer.json").save(f"{folder}/tokie.tkz")

    def __init__(self, folder, cores):
        import tokie

        self.tokenizer = tokie.Tokenizer.from_file(f"{folder}/tokie.tkz")

    def unpack(self, batch):
        import numpy

        ids, lengths = batch
        return numpy.split(ids, numpy.cumsum(lengths, dtype="i8")[:-1])

    def decode(self, ids):
        return self.tokenizer.decode(ids)


class Nanotoken(Library):
    @classmethod
    def prepare(cls, folder):
        cls(folder, 1)  # it takes only WordPiece, and so stays out of the other races

    def __init__(self, folder, cores):
        import nanotoken

        self.tokenizer = nanotoken.Tokenizer(f"{folder}/tokenizer.json")
        self.parallel = cores > 1

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).tolist()

    def encode_batch(self, texts):
        return self.tokenizer.encode_batch(texts, add_special_tokens=False, parallel=self.parallel)

    def unpack(self, batch):
        return batch.to_list()


class Sentencepiece(Library):
    """It reads the model's own file, whose ids need not be those of tokenizer.json."""

    @classmethod
    def prepare(cls, folder):
        cls(folder, 1)

    def __init__(self, folder, cores):
        import sentencepiece

        self.tokenizer = sentencepiece.SentencePieceProcessor(f"{folder}/sentencepiece.model")
        self.cores = cores

    def encode(self, text):
        return self.tokenizer.encode(text)

    def encode_batch(self, texts):
        return self.tokenizer.encode(texts, out_type="numpy", num_threads=self.cores)

    def unpack(self, batch):
        return batch

    def decode(self, ids):
        return self.tokenizer.decode(ids)


class Tiktoken(Library):
    @staticmethod
    def prepare(folder):
        import json
        import marshal
        from pathlib import Path

        from lexel.models.spelling import unspell
        from lexel.pipeline.patterns import GPT2

        file = json.loads(Path(folder, "tokenizer.json").read_bytes())
        stages = file["pre_tokenizer"].get("pretokenizers", [])
        patterns = [stage["pattern"]["Regex"] for stage in stages if stage["type"] == "Split"]
        added = {token["content"]: token["id"] for token in file["added_tokens"]}
        vocabulary = file["model"]["vocab"].items()
        arguments = {
            "pat_str": patterns[0] if patterns else GPT2,
            "mergeable_ranks": {unspell(text): id for text, id in vocabulary if text not in added},
            "special_tokens": added,
        }
        # This reads faster than tiktoken's own base64 lines.
        Path(folder, "tiktoken.marshal").write_bytes(marshal.dumps(arguments))

    def __init__(self, folder, cores):
        import marshal

        import tiktoken

        with open(f"{folder}/tiktoken.marshal", "rb") as file:
            self.tokenizer = tiktoken.Encoding("race", **marshal.loads(file.read()))
        self.cores = cores

    def encode(self, text):
        return self.tokenizer.encode_ordinary(text)

    def encode_batch(self, texts):
        from concurrent.futures import ThreadPoolExecutor

        def encode(text):
            return self.tokenizer.encode_to_numpy(text, allowed_special="all")

        if self.cores == 1:
            return list(map(encode, texts))
        with ThreadPoolExecutor(self.cores) as pool:
            return list(pool.map(encode, texts))

    def unpack(self, batch):
        return batch

    def decode(self, ids):
        return self.tokenizer.decode(ids)
