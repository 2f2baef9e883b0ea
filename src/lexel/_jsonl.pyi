SLACK: int

def extract(
    data: bytes | memoryview, field: bytes, text: memoryview, /
) -> tuple[bytes, int, list[tuple[int, int, int, int]]]:
    """Write `field` of each ordinary line into `text`, which is `SLACK` longer than `data`.

    Gives the texts' int64 offsets, the number of lines, and for each line that was passed over its
    number, how many texts precede it, and its start and end in `data`.
    """
