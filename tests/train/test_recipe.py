import codecs

import pytest

from lexel import LexelError
from lexel.train import train
from lexel.train.recipe import BUDGETS, read_recipe
from tests.material import ROOT
from tests.train.corpora import RECIPE, recipe_in

ENGLISH = '[[corpus]]\ndomain = "english"\nfiles = "english.jsonl"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("skils = []\n" + ENGLISH, "unknown field `skils`"),
        ("version = 2\n" + ENGLISH, "version: this Lexel reads recipes of version 1"),
        ("", "corpus: needs a [[corpus]]"),
        ("[corpus]\n", "corpus: expected `array`, got `object`"),
        ("budget = 3\n" + ENGLISH, "budget: expected `object`, got `int`"),
        ("= 3", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (ENGLISH + "weight = 0", "corpus[1].weight: expected `float` >= 0.001"),
        (ENGLISH + "weight = nan", "corpus[1].weight: expected `float` >= 0.001"),
        (ENGLISH + "field = 3", "corpus[1].field: expected `str`"),
        (ENGLISH + 'read_as = "xml"', "corpus[1].read_as: must be one of"),
        (ENGLISH + '[[corpus]]\ndomain = "law"', "corpus[2].domain: must be one of"),
        (ENGLISH + '[[corpus]]\ndomain = "math"', "corpus[2].files: name at least one"),
        (ENGLISH + ENGLISH.replace("english.", "absent."), "corpus[2].files: "),
        (ENGLISH.replace("english.", "absent."), "corpus[1].files: "),
        (ENGLISH + ENGLISH + 'source_field = "url"', "corpus[2].source_field: "),
        (ENGLISH + ENGLISH + 'field = "body"', "corpus[2].field: "),
        (ENGLISH + "[budget]\nenglish = -1", "budget.english: expected `int` >= 0"),
        (ENGLISH + "[budget]\nenglish = true", "budget.english: expected `int`, got `bool`"),
        (ENGLISH + "[budget]\nlaw = 3", "budget.law: no such range"),
        (ENGLISH.replace('"english.jsonl"', "[3]"), "corpus[1].files: 3 is not a file"),
        (ENGLISH + "[budget]\nenglish = 3", "budget.english: too small"),
        (ENGLISH + "[budget]\nenglish = 999_999", "budget: past the limit"),
        (ENGLISH + "[budget]\nfgram = 30_000", "budget.fgram: past the limit"),
        (ENGLISH + "[budget]\nspecial = 10", "budget.special: too small"),
        (ENGLISH + "[budget]\nmath = 10", 'budget.math: no [[corpus]] has domain = "math"'),
        (ENGLISH + "[morphemes]\nexempt = 32_001", "morphemes.exempt: more than budget.english"),
        (ENGLISH + '[morphemes]\nstrength = "high"', "morphemes.strength: expected `float`"),
        ('skills = ["a", "a"]\n' + ENGLISH, "skills: 'a' is there twice"),
        ('skills = ["a|>"]\n' + ENGLISH, "skills: 'a|>' is not a name"),
        ('skills = ["law"]\n' + ENGLISH, "skills: must include orchestrator"),
        ('operators = ["and"]\n' + ENGLISH, "operators: 'and' is not"),
        ('special_tokens = ["word"]\n' + ENGLISH, "special_tokens: 'word' is not"),
        ('special_tokens = ["<think>"]\n' + ENGLISH, "special_tokens: <think> is built in"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_named_by_its_key(tmp_path, text, message):
    with pytest.raises(LexelError) as caught:
        train(recipe_in(tmp_path, text), tmp_path / "out")
    assert message in str(caught.value) and "\n" not in str(caught.value)
    assert "try --" not in str(caught.value) and not (tmp_path / "out").exists()


def test_a_recipe_takes_no_other_input(tmp_path):
    with pytest.raises(LexelError, match="give it alone"):
        train(["a.toml", "b.txt"], tmp_path)


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    path = recipe_in(tmp_path)
    clean = read_recipe(path)
    path.write_bytes(codecs.BOM_UTF8 + RECIPE.replace("\n", "\r\n").encode())
    assert read_recipe(path) == clean


def test_files_are_found_beside_a_recipe_whatever_its_folder_is_called(tmp_path):
    (folder := tmp_path / "run [1]").mkdir()
    assert train(recipe_in(folder), folder / "out").domain_of(10_780) == "code"


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/lexel-52k*.toml")), ids=lambda p: p.name)
def test_the_shipped_recipes_have_the_52k_layout(path):
    assert read_recipe(path).budgets == BUDGETS
