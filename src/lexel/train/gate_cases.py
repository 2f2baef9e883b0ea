"""The texts that Gate 0 tries a vocabulary on."""

ROUND_TRIPS = {
    "prose": "The harbour’s keepers weren't surprised: “unseasonably warm,” they wrote.\n\n",
    "math": "If 3x + 007 = 12345 and π ≈ 3.14159, then x² ≥ 16,900,000 − ½.",
    "LaTeX": "\\int_{0}^{\\infty} e^{-x^2}\\,dx = \\frac{\\sqrt{\\pi}}{2} \\\\\n\\end{aligned}",
    "Rust": "fn sum(xs: &[u8]) -> u32 {\n    (0..=9).map(|i| xs[i] as u32).sum::<u32>()\n}\n",
    "Python": 'def mean(xs: list) -> float:\r\n\t"""No NaN."""\r\n\treturn sum(xs) / len(xs)  ',
    "stack trace": (
        'Traceback (most recent call last):\n  File "app/main.py", line 42, in <module>\n'
        "    rate = total / 0\n           ~~~~~~^~~\nZeroDivisionError: division by zero\n"
    ),
    "log": "2026-03-01T09:05:00.120Z \x1b[31mERROR\x1b[0m [pool-7] 192.0.2.10:8080 status=503\n",
    "financial table": (
        "| | FY2025 | Change |\n|---|---:|---:|\n| Revenue | $1,204.50 | +8.2% |\n"
        "| EBITDA | (€310.07) | -0.5 bp |\n"
    ),
    "multilingual text": "Grüße, cafe\u0301! Привет, 你好, مرحبا, नमस्ते 🦊 👩\u200d🔬 🇳🇿",
    "agent dialogue": (
        "<|im_start|>user\nWhat is 15% of 2400?<|im_end|>\n"
        "<|im_start|>assistant<|agent:math|><|skill:math|><|chain:0|>\n"
        "<think>Use <TEMP_LOW>.</think><TEMP_LOW>0.15 × 2400<answer>360</answer><|im_end|>\n"
    ),
}

# Code in which no token boundary may fall inside an operator.
OPERATORS_IN_USE = (
    *("a->b", "f()->T", "fn f() -> u8", "(*p)->q", " --> src/main.rs", "|x|->u8"),
    *("_=>0", "Some(x) => x,", "()=>{}", "'a'=>1", '"k"=>v', "5..=>x"),
    *("Vec::<u8>", "std::io::{self}", "<T>::new()", "use ::a::*;", "&::x"),
    *("0..=9", "'a'..='z'", "[..=n]", "-5..=-1", "(a)..=(b)"),
    *("a||b", "f(||{})", "x || !y", "(a)||(b)", "a&&b", "f(&&x)", "x &&!y", "(a)&&*b"),
)

WELL_TAGGED = (
    "<TEMP_HIGH>Guess 12. <TEMP_LOW>Check: 12 × 12 = 144.<answer>12</answer>",
    "<|chain:0|><|skill:math|><think>Is </TEMP_LOW> allowed?</think><TEMP_MID>No.",
)
BADLY_TAGGED = (
    "No tag at all.",
    "<think><TEMP_LOW>Only talk.</think>",
    "<TEMP_LOW>a <TEMP_MEDIUM>b",
    "<TEMP_LOW>a</TEMP_LOW>",
    "<TEMP_LOW> <TEMP_MID>a",
    "<TEMP_LOW>a<think>",
    "<TEMP_LOW>a</answer>",
    "<TEMP_LOW>a<|skill:?|>",
    "<TEMP_LOW>a<|chain:32|>",
)
