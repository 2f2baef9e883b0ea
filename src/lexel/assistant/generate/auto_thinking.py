"""Whether a message is worth reasoning about.

Rules make the choice, because asking the model would mean running it twice for every message.
"""

import re

_EXAMINED = 2000  # characters from each end; a request is rarely in the middle of a long paste


def _any_of(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


_TASK = _any_of(
    r"\bstep[- ]by[- ]step\b|\bthink (?:hard|carefully|it through|through)\b",
    r"\b(?:prove|proof|derive|deduce|solve|calculate|compute|simplify|factori[sz]e)\b",
    r"\b(?:debug|implement|refactor|optimi[sz]e|analy[sz]e|riddle|puzzle|trade-?offs?)\b",
    r"\b(?:probability|equation|integral|derivative|algorithm|theorem|time complexity)\b",
    r"\b(?:write|fix|develop|create)\b[^.?!\n]{0,40}\b(?:function|program|script|code|query|bug)\b",
    r"\bwhat(?:'s| is) wrong with\b|\bwhy (?:does|is|do)\b[^.?!\n]{0,60}\b(?:fail|crash|slow)",
    r"```|Traceback \(most recent|\w(?:Error|Exception)\b",
    r"\d ?[*×÷^] ?\(?\d|\d [-+/] \(?\d|\d\+\d|[\w)|] ?[=<>≤≥] ?-?\d|\\(?:frac|sqrt|int|sum)",
)
_QUESTION = _any_of(
    r"\bhow (?:many|much|long|old|far|fast|tall|high|big|heavy|deep|wide)\b",
    r"\bwhat(?:'s)?\b[^.?!\n]{0,60}\b(?:total|sum|average|difference|percent\w*|fraction|number)\b",
    r"\b(?:find|determine) the\b|\bin total\b|\baltogether\b",
)
_NOT_QUANTITY = _any_of(
    r"\b\d{1,2}(?::\d\d)? ?(?:[ap]\.?m\b|o.clock)|\b\d{1,2}:\d\d\b|\b\d+(?:st|nd|rd|th)\b",
    r"\b\d+(?:-\d+){2,}\b|\b(?:that|this|the|which|another|other|any|no) one\b",
)
_QUANTITY = _any_of(
    r"\d[\d,.]*",
    r"\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|thirty)\b",
    r"\b(?:forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|million|dozen)\b",
    r"\b(?:half|twice|thrice|double|triple|thirds?|quarters?)\b",
)
_WORDY = 25  # words; a question this long that gives quantities is a word problem


def deserves_thought(text: str) -> bool:
    """True for sums, word problems, code and requests to reason; False for conversation."""
    if len(text) > 2 * _EXAMINED:
        text = f"{text[:_EXAMINED]}\n{text[-_EXAMINED:]}"
    if _TASK.search(text):
        return True
    quantities = len(_QUANTITY.findall(_NOT_QUANTITY.sub(" ", text)))
    is_wordy = len(text.split()) >= _WORDY
    if _QUESTION.search(text):
        return quantities >= (1 if is_wordy else 2)
    return is_wordy and quantities >= 2 and "?" in text
