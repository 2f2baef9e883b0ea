"""Merges for vocabularies that rank tokens and list no merges: tiktoken's and SentencePiece's.

Those libraries join whichever adjacent pair spells the best-ranked token. Listing every way to cut
each token in two, in the tokens' order, gives the same ids. The order of one token's cuts cannot
matter: until something merges across its edges, a stretch of text goes through the same states
wherever it stands, so only one of its cuts ever meets.
"""

from collections.abc import Collection, Mapping, Sequence

from lexel.errors import FormatError

# Trying every cut costs the square of a token's length. Real vocabularies stay below a tenth.
_MAX_CUT_WORK = 1_000_000_000


def cuts(tokens: Collection[str], ids: Mapping[str, int]) -> list[tuple[int, int]]:
    """Each pair of `ids` that spells one of `tokens`, in the order of `tokens`."""
    if sum(len(token) ** 2 for token in tokens) > _MAX_CUT_WORK:
        raise FormatError(f"the squares of the tokens' lengths pass the limit of {_MAX_CUT_WORK:,}")
    return [
        (ids[left], ids[right])
        for token in tokens
        for at in range(1, len(token))
        if (left := token[:at]) in ids and (right := token[at:]) in ids
    ]


def merges_by_score(ids: Mapping[str, int], scores: Sequence[float]) -> tuple[tuple[int, int], ...]:
    """SentencePiece's merges among the tokens of `ids`, the best of `scores` (by id) first."""
    tokens = {id: token for token, id in ids.items()}

    def priority(pair: tuple[int, int]) -> tuple[float, int, int]:
        left, right = tokens[pair[0]], tokens[pair[1]]
        # On a tie, as between runs of spaces, it joins leftmost: the longest left part grows on.
        return scores[ids[left + right]], len(left), len(right)

    return tuple(sorted(cuts(ids, ids), key=priority, reverse=True))
