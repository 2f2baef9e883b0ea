import pytest

from lexel.tags import check_dcot_tags


def test_segments_run_to_the_next_tag_or_the_answer():
    text = "Hi. <TEMP_HIGH> guess\n<TEMP_LOW>check <TEMP_LOW> again <answer>4</answer> bye"
    report = check_dcot_tags(text)
    assert report and report.problems == []
    assert [(s.tag, s.text) for s in report.segments] == [
        ("<TEMP_HIGH>", "guess"),
        ("<TEMP_LOW>", "check"),
        ("<TEMP_LOW>", "again"),
    ]
    assert text[report.segments[0].start : report.segments[0].end] == "<TEMP_HIGH> guess\n"


@pytest.mark.parametrize(
    "text",
    [
        "<think>use <TEMP_HIGH>, </TEMP_LOW>, <TEMP_X> or <answer></think><TEMP_MID>go",
        "<|chain:31|><|skill:math|><TEMP_LOW>x<|im_end|>",
        "<TEMP_LOW>Vec<Temp> in <template>, <temperature> or <temp_dir>, if a < b > c",
        "<TEMP_LOW>a <<think>b</think>",
        "<TEMP_LOW>if temp < temp_low and x > 3, or t < TEMP_MAX && n > 0",
        "<TEMP_LOW>for (i = 0; i<TEMP_COUNT; i++)",
        "<TEMP_LOW>Vec<TempId>, Rc<TempLog>, <emp_id>4</emp_id> or <temp_location>",
    ],
)
def test_well_tagged_text_has_one_segment(text):
    report = check_dcot_tags(text)
    assert report and len(report.segments) == 1


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no D-CoT tag"),
        ("<think><TEMP_LOW>only talk</think>", "no D-CoT tag"),
        ("<TEMP_LOW>a</TEMP_LOW>", "character 11: </TEMP_LOW> is a closing tag"),
        ("<TEMP_LOW> \n<TEMP_MID>a", "<TEMP_LOW> opens an empty segment"),
        ("<TEMP_LOW>a<TEMP_MID><|skill:code|><|im_end|>b", "<TEMP_MID> opens an empty segment"),
        ("<TEMP_LOW>a<think>b", "<think> is never closed"),
        ("<think><think></think><TEMP_LOW>a", "<think> opens again"),
        ("</think><TEMP_LOW>a", "</think> closes nothing"),
        ("<TEMP_LOW>a<answer>4", "<answer> is never closed"),
        ("<TEMP_LOW>a</answer>", "</answer> closes nothing"),
        ("<TEMP_LOW>a<|skill:cooking|>", "not a skill tag"),
        ("<TEMP_LOW>a<|Skill:math|>", "not a skill tag"),
        ("<TEMP_LOW>a<|skill:math b", "not a skill tag"),
        ("<TEMP_LOW>a<|chain:3|", "not a chain tag"),
        ("<TEMP_LOW>a<|chain:32|>", "not a chain tag"),
        ("<TEMP_LOW>a<|chain:01|>", "not a chain tag"),
        *[
            (f"<TEMP_LOW>a {tag} b", "misspelt")
            for tag in (
                *("<TEMP_MEDIUM>", "<temp_low>", "<TEMP LOW>", "< TEMP_MID >", "<TMP_HIGH>"),
                *("<TEMPLOW>", "<TEMP_HIGH", "<TEMP>", "<TEMP_LOW/>", "<|TEMP_LOW|>"),
                *("<TEMP_HIGH if a >", "<TempHigh>", "<temp_hgih>", "<TEMP_VERY_HIGH>", "<TEMP=0>"),
            )
        ],
    ],
)
def test_each_problem_is_named(text, problem):
    report = check_dcot_tags(text)
    assert not report
    assert len(report.problems) == 1 and problem in report.problems[0]


def test_arguments_of_a_wrong_type_are_refused():
    with pytest.raises(TypeError):
        check_dcot_tags(b"<TEMP_LOW>a")
    with pytest.raises(TypeError, match="tokenizer must be"):
        check_dcot_tags("<TEMP_LOW>a", tokenizer="lexel-52k")
