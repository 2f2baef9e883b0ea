"""Whether a table's quotes enclose its cells, or are ordinary text.

Spreadsheets and pandas quote the cells of a TSV file, and most other programs never do. Each cell
that starts with a quote is a witness: one reading of it usually breaks the table.
"""

import re
from collections import Counter
from itertools import islice

QUOTED_TEXT = rb'[^"]*+(?:""[^"]*+)*+'
SAMPLE_BYTES = 4 << 20
_MOST_WITNESSES = 2000


def are_cells_quoted(sample: bytes, separator: bytes, width: int) -> bool | None:
    """Judged by whole lines, from the first that has a quote. None if both readings are sound."""
    cells = re.compile(
        rb'(?<![^%(s)b\n]) "(?P<text>%(text)b) (?:(?P<closed>")(?=%(s)b|\r?\n)|(?P<open>\Z))'
        rb'| (?<![^%(s)b\n]) (?P<broken>")[^%(s)b\n]*+'
        rb'| "[^%(s)b\n]*+' % {b"s": rb"\x%02x" % ord(separator), b"text": QUOTED_TEXT},
        re.VERBOSE,
    )
    seen = Counter(
        _witness(cell, separator, width) for cell in islice(cells.finditer(sample), _MOST_WITNESSES)
    )
    if seen["quoted"] or seen["text"]:
        return seen["quoted"] >= seen["text"]
    if seen["inside"]:  # a writer that quotes would have quoted that cell
        return False
    if seen["either"]:
        return None
    if seen["needless"]:  # as in speech, unless the writer quotes every cell of a column
        rows = (line.split(separator) for line in sample.splitlines()[:_MOST_WITNESSES])
        columns = zip(*(row for row in rows if len(row) == width), strict=True)
        return all(len({cell[0] == ord('"') for cell in one if cell}) < 2 for one in columns)
    return True


def _witness(cell: re.Match[bytes], separator: bytes, width: int) -> str:
    text, sample, is_tsv = cell["text"], cell.string, separator == b"\t"
    if text is None:
        return "text" if cell["broken"] else "inside"
    is_unclosed = not cell["closed"] and len(sample) < SAMPLE_BYTES  # or else the sample is cut
    if b'""' in text or not (is_tsv or is_unclosed):
        return "quoted"
    if cell["closed"] and b"\n" not in text and separator not in text:
        # Excel quotes a comma even between tabs, and pandas an empty cell that is alone.
        return "usual" if b"," in text or not text else "needless"
    start, end = sample.rfind(b"\n", 0, cell.start()) + 1, sample.find(b"\n", cell.end() - 1)
    rows = [line.split(separator) for line in sample[start:end].splitlines() if line.strip()]
    if any(len(row) != width for row in rows):
        return "quoted"
    # Indented code, or a table within a cell, has the right number of tabs only by chance.
    firsts = {(not row[0], row[0].isdigit()) for row in rows}
    return "text" if is_unclosed or (width > 1 and len(firsts) == 1) else "either"
