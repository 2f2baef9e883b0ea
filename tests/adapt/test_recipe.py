import codecs
import json

import pytest

from lexel import LexelError
from lexel.adapt import adapt
from lexel.adapt.problems import Problem, read_problems
from lexel.adapt.recipe import Problems, Thresholds, read_recipe
from lexel.tags import check_dcot_tags
from tests.material import ROOT, shared

LEAST = """
[model]
source = "owner/name"
[cpt]
corpus = "text.txt"
[[problems]]
name = "sums"
sums = 9
[[domains]]
name = "english"
files = ["text.txt"]
"""


def recipe_of(folder, text):
    (folder / "recipe.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_recipe(folder / "recipe.toml")


@pytest.mark.parametrize(("name", "rounds"), [("ci", 1), ("small", 3), ("12gb", 3)])
def test_the_shipped_recipes_are_sound(name, rounds):
    assert read_recipe(ROOT / f"recipes/adapt-{name}.toml").rounds == rounds


def test_the_stored_recipe_of_version_2_opens():
    recipe = read_recipe(ROOT / "tests/stored/adapt-recipe-v2.toml")
    assert (recipe.cpt.vocabulary_learning_rate, recipe.sft.replay_weight) == (0.002, 1)
    assert (recipe.grpo.finish_reward, recipe.problems[0].train_sums) == (0.1, 20)
    assert recipe.gate == Thresholds(1.1, 1.05, 0.05, 0.5, 0.95, 9000, True, False, False)


def test_paths_are_beside_the_recipe_and_hub_ids_stay(tmp_path):
    (tmp_path / "text.txt").touch()
    recipe = recipe_of(tmp_path, LEAST)
    assert recipe.cpt.corpus == (str(tmp_path / "text.txt"),)
    assert (recipe.model.source, recipe.tokenizer) == ("owner/name", "lexel-52k")
    (tmp_path / "owner/name").mkdir(parents=True)
    assert recipe_of(tmp_path, LEAST).model.source == str(tmp_path / "owner/name")


@pytest.mark.parametrize("stated", ["", "version = 1"])
def test_a_recipe_of_version_1_keeps_its_meaning(tmp_path, stated):
    def changed(recipe):
        rates = recipe.cpt.embedding_steps, recipe.cpt.vocabulary_learning_rate
        rounds = recipe.sft.replay_weight, recipe.grpo.finish_reward, recipe.problems[0].validation
        gate = recipe.gate.min_domain_bytes, recipe.gate.allow_leaks, recipe.gate.control
        return *rates, *rounds, *gate

    assert changed(recipe_of(tmp_path, stated + LEAST)) == (100, 0, 0, 0, 0, 0, True, False)
    newest = changed(recipe_of(tmp_path, "version = 2" + LEAST))
    assert newest == (0, 1e-3, 0.5, 0.2, 200, 20_000, False, True)


def test_a_recipe_saved_on_windows_is_the_same(tmp_path):
    saved = codecs.BOM_UTF8 + LEAST.replace("\n", "\r\n").encode()
    assert recipe_of(tmp_path, saved) == recipe_of(tmp_path, LEAST)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 3" + LEAST, "version: this Lexel reads recipes of version 1 and 2"),
        ("gate = 1" + LEAST, "gate: expected `object`"),
        ("rounds = -1" + LEAST, "rounds: expected `int` >= 0"),
        (LEAST + "[grpo]\ngama = 1", "grpo: .*unknown field `gama`"),
        (LEAST + "[grpo]\ngamma = -1", "grpo.gamma: expected `float` >= 0"),
        (LEAST + "[grpo]\ngamma = nan", "grpo.gamma: expected `float` >= 0"),
        (LEAST + "[grpo]\ngroup = 1", "grpo.group: expected `int` >= 2"),
        (LEAST + "[grpo]\ngroup = 3", "grpo.group: must divide"),
        (LEAST + "[sft]\nbatch = 0", "sft.batch: expected `int` >= 1"),
        (LEAST + "[sft]\nbatch = 999999\nsteps = 999999", "sft: past the limit"),
        (LEAST + "[quantize]\ntype = 'Q9'", "quantize.type: must be one of .*Q8_0"),
        (LEAST + "[gate]\nmin_accuracy = 50", "gate.min_accuracy: expected `float` <= 1"),
        (LEAST.replace('source = "owner/name"', ""), "model.source: name the model"),
        (LEAST.replace('corpus = "text.txt"', ""), "cpt: give either corpus"),
        (LEAST.replace("sums = 9", ""), r"problems\[1\]: give either sums"),
        (LEAST + '[[domains]]\nname = "english"', r"domains\[2\].name: must be a name of its own"),
        (LEAST.partition("[[domains]]")[0], "domains: Gate 1 needs"),
        (LEAST.replace("sums = 9", "sums = 9\ntrain_sums = 8"), r"problems\[1\].train_sums: must"),
        ("[model", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_by_its_key(tmp_path, text, message):
    with pytest.raises(LexelError, match=f"recipe.toml: {message}"):
        recipe_of(tmp_path, text)


def test_a_missing_file_is_found_before_anything_is_written(tmp_path):
    recipe_of(tmp_path, LEAST)
    with pytest.raises(LexelError, match=r"text\.txt: no such file"):
        adapt(tmp_path / "recipe.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_sums_are_right_and_no_held_out_pair_is_trained_on():
    sums = read_problems(Problems(sums=12))
    for problem in sums.train + sums.test:
        a, sign, b = problem.question.removeprefix("What is ").removesuffix("?").split()
        assert int(problem.answer) == int(a) + int(sign + b) >= 0

    def pairs(problems):
        return {frozenset(problem.working.split()[:3:2]) for problem in problems}

    parts = [pairs(part) for part in (sums.train, sums.validation, sums.test)]
    assert [len(part) for part in parts] == [59, 14, 18]
    assert len(set().union(*parts)) == 91
    wider = read_problems(Problems(sums=12, train_sums=14))
    assert (wider.test, wider.validation) == (sums.test, sums.validation)
    assert len(pairs(wider.train) - parts[1] - parts[2]) == len(pairs(wider.train)) == 59 + 14 + 15
    whole = read_problems(Problems(sums=12, validation=0))
    assert (len(pairs(whole.train)), whole.test) == (73, sums.test)


def test_problems_are_read_and_tagged_and_test_questions_are_not_trained_on(tmp_path):
    rows = [
        {"question": "Two and two?", "answer": "Add them.\r\n2+2=<<2+2=4>>4\r\n#### 4"},
        {"question": "Three?", "answer": 3},
    ]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "test.jsonl").write_text(json.dumps(rows[1]))
    files = {part: (str(tmp_path / f"{part}.jsonl"),) for part in ("train", "test")}
    problems = read_problems(Problems(**files))
    assert problems.test == [Problem("Three?", "3")]
    [worked] = problems.train
    assert worked.solved[1]["content"] == "<TEMP_LOW>Add them.<TEMP_MID>2+2=4<answer>4</answer>"
    with pytest.raises(LexelError, match=r'line 1: no field "problem"; .* question_field'):
        read_problems(Problems(**files, question_field="problem"))


def test_every_worked_gsm8k_problem_is_well_tagged():
    found = read_problems(Problems(train=(str(shared("gsm8k/train.jsonl")),)))
    problems = found.train + found.validation
    assert (len(problems), len(found.validation)) == (7473, 200)
    assert all(check_dcot_tags(problem.solved[1]["content"]) for problem in problems)


def test_the_manuals_recipe_is_whole(tmp_path):
    text = (ROOT / "docs/adapting.md").read_text("utf-8").partition("```toml\n")[2]
    (tmp_path / "recipe.toml").write_text(text.partition("```")[0])
    assert read_recipe(tmp_path / "recipe.toml").gate.allow_leaks is False
