from concurrent.futures import ThreadPoolExecutor

import pytest

from lexel.adapt.rewards import is_right, judge


@pytest.mark.parametrize(
    ("reply", "answer", "right"),
    [
        ("<answer>72</answer>", "72", True),
        ("<answer> 72.0 </answer>", "72", True),
        ("<answer>$1,200</answer>", "1200", True),
        ("<answer>1200</answer>", "1,200", True),
        (r"<answer>\frac{1}{2}</answer>", "0.5", True),
        ("<answer>1 + x</answer>", "x+1", True),
        ("First 48 and 24, so she sold 72 clips.", "72", True),
        ("First 72 and 24, so she sold 96 clips.", "72", False),
        ("It is 72.<answer>27</answer>", "72", False),
        ("<answer>-72</answer>", "72", False),
        ("<answer>71</answer><answer>72</answer>", "72", False),
        ("<think><answer>1</answer></think><answer>72</answer>", "72", True),
        ("72<answer></answer>", "72", False),
        ("<answer>}{\\</answer>", "72", False),
        ("", "0", False),
        ("<answer>5 + 3</answer>", "8", False),
        ("<answer>5 3</answer>", "8", False),
        ("<answer>11 - 3</answer>", "8", False),
        (r"<answer>2 \times 4</answer>", "8", False),
        ("<answer>2^3</answer>", "8", False),
        ("<answer>16/2</answer>", "8", False),
        ("<answer>1/4 + 1/4</answer>", "0.5", False),
        ("5 + 3 is a simple addition.", "8", False),
        ("<answer>5 + 3 = 8</answer>", "8", True),
        ("<answer>-8.0</answer>", "-8", True),
        ("<answer>8 apples</answer>", "8", True),
    ],
)
def test_answers(reply, answer, right):
    assert is_right(reply, answer) is right


def test_off_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(is_right, "<answer>2/4</answer>", "0.5").result()


def test_a_reply_is_never_run_as_python(tmp_path):
    assert not is_right(f"<answer>open({str(tmp_path / 'made')!r}, 'w')</answer>", "1")
    assert not list(tmp_path.iterdir())


def test_the_answer_and_the_tags_are_judged_apart(new):
    def verdict(text):
        found = judge(new.encode(text + "<|im_end|>", add_special_tokens=False), "5", new)
        assert found.text == text
        return found.right, found.well_tagged

    assert verdict("<TEMP_LOW>2 + 3 = 5<answer>5</answer>") == (True, True)
    assert verdict("<TEMP_LOW>2 + 3 = 6<answer>6</answer>") == (False, True)
    assert verdict("<answer>5</answer>") == (True, False)
