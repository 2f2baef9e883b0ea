import pytest

from lexel._support.text_decoding import BOM, BOM_BYTES, Transcoder, decode_text
from lexel.errors import FormatError

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
TEXT = f"\u010a caf\xe9\r\n{BOM}\U0001f98a"  # in UTF-16, U+010A has the byte of a newline


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_gives_the_same_text_whole_and_byte_by_byte(encoding):
    data = (BOM + TEXT).encode(encoding)
    assert decode_text(data, "f") == TEXT
    transcoder = Transcoder(data[:BOM_BYTES], "f")
    blocks = [data[at : at + 1] for at in range(BOM_BYTES, len(data) + 1)]
    assert transcoder.head + b"".join(map(transcoder.convert, blocks)) == TEXT.encode()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_error_names_the_line(encoding):
    data = f"{BOM}{TEXT}\n\udc00 and more".encode(encoding, "surrogatepass")
    with pytest.raises(FormatError, match=f"^f line 3: not {encoding[:6].upper()} text"):
        decode_text(data, "f")
