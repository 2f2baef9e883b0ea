"""Finding which call of a sampled reply each tool result answers.

A conversation has only the reply's ids, and the caller has parsed them apart from it. So the id
that a parser makes up for a call also tells the call's place in its reply.
"""

import re
import zlib
from collections.abc import Sequence

from lexel.chat.messages import Call, Message
from lexel.chat.render.preparing import UNNAMED

_MADE_UP = re.compile(r"(call_[0-9a-f]{16})([0-9a-f]{8})")


def with_place(id: str, place: int) -> str:
    """`id`, ending in `place` under a checksum, so that no id from elsewhere seems to have one."""
    found = _MADE_UP.fullmatch(id)
    return f"{found[1]}{zlib.crc32(found[1].encode()) ^ place:08x}" if found else id


def paired(sampled: Sequence[Call], results: Sequence[Message]) -> list[Call]:
    """The `sampled` calls under their results' ids, and then a call for each result left over.

    A result finds its call by its id, or else takes the first that is free and has its name.
    """
    answered: dict[int, Call] = {}
    unplaced = []
    for result in results:
        name, id = result.extras.get("name"), result.extras.get("tool_call_id", "sampled00")
        own = Call(name if isinstance(name, str) else UNNAMED, {}, None, {"id": id})
        if (place := _place_of(id, sampled)) is None:
            unplaced.append(own)
        else:
            answered[place] = Call(sampled[place].name, {}, None, own.given)

    def free() -> list[int]:
        return [n for n in range(len(sampled)) if n not in answered]

    unmatched = []
    for own in unplaced:
        if (place := next((n for n in free() if sampled[n].name == own.name), None)) is None:
            unmatched.append(own)
        else:
            answered[place] = own
    places = free()
    names = {sampled[n].name for n in places}
    for place, own in zip(places, unmatched, strict=False):
        # Between different tools the order is only a guess, so it gives no name.
        is_sure = own.name == UNNAMED and len(names) == 1
        answered[place] = Call(sampled[place].name, {}, None, own.given) if is_sure else own
    calls = [
        answered.get(n) or Call(call.name, {}, None, {"id": f"open{n:05}"})
        for n, call in enumerate(sampled)
    ]
    return calls + unmatched[len(places) :]


def _place_of(id: object, sampled: Sequence[Call]) -> int | None:
    if not isinstance(id, str):
        return None
    if written := [n for n, call in enumerate(sampled) if call.given["id"] == id]:
        return written[0] if len(written) == 1 else None
    found = _MADE_UP.fullmatch(id)
    place = zlib.crc32(found[1].encode()) ^ int(found[2], 16) if found else len(sampled)
    return place if place < len(sampled) else None
