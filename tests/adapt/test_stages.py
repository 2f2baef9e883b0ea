"""The recipe for CI, through every stage."""

import json
import re
import shutil
from importlib.util import find_spec

import pytest

import lexel
from lexel.adapt import adapt
from lexel.adapt.exam import Exam, digest
from lexel.adapt.gate import Answers, Scores, check_leaks, checks
from lexel.adapt.problems import read_problems
from lexel.adapt.recipe import Problems, Thresholds, read_recipe
from lexel.adapt.report import page
from lexel.adapt.resources import gather
from lexel.adapt.stage_settings import of_training
from lexel.adapt.training_text import TrainingText
from lexel.chat import Chat
from lexel.cli.adapt import command
from lexel.corpus import open_shards, shard
from tests.cli import program
from tests.material import ROOT, SMOLLM2, hub_folder

RECIPE = ROOT / "recipes/adapt-ci.toml"
STAGES = ["original", "transplant", "cpt-embeddings", "cpt"]
STAGES += ["round-1-sft", "round-1-grpo", "round-1-rollout-sft"]
HAS_LLAMA = find_spec("llama_cpp") is not None

needs_llama = pytest.mark.skipif(not HAS_LLAMA, reason="the llama extra is not installed")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """The run is stopped once, at the start of SFT."""
    folder, lines = tmp_path_factory.mktemp("adapt"), []

    def interrupt(line):
        if line == "round-1-sft: running":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        adapt(RECIPE, folder, progress=interrupt)
    assert adapt(RECIPE, folder, progress=lines.append)
    assert [line.partition(":")[0] for line in lines if ": kept" in line] == STAGES[:4]
    return folder


@pytest.fixture(scope="module")
def report(out):
    return json.loads((out / "report.json").read_text())


@pytest.fixture(scope="module")
def stages(report):
    return {stage["name"]: stage for stage in report["stages"]}


def words_of(reply):
    return re.sub("<[^<>]*>", " ", reply).split()


def edited(folder, *changes, recipe=RECIPE):
    text = recipe.read_text().replace('"../', f'"{ROOT.as_posix()}/')
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "recipe.toml").write_text(text)
    return folder / "recipe.toml"


def settings_of(path, folder):
    recipe = read_recipe(path)
    resources = gather(recipe)
    return of_training(recipe, resources.problems, TrainingText(recipe, resources, folder))


def test_every_stage_runs_and_records_the_fingerprint(out, stages, new):
    assert list(stages) == STAGES + ["quantize"] * HAS_LLAMA
    assert {stage["fingerprint"] for stage in stages.values()} == {new.fingerprint}
    assert all(stage["changed"] for stage in stages.values())
    assert lexel.load(out / "model").fingerprint == new.fingerprint


def test_a_recipe_of_version_1_gives_the_settings_that_its_runs_stored(tmp_path):
    """They hold digests of reprs, which a renamed field of `Problem` would change."""
    recipe = read_recipe(edited(tmp_path, recipe=ROOT / "tests/stored/adapt-recipe-v1.toml"))
    resources = gather(recipe)
    settings = of_training(recipe, resources.problems, None)
    assert settings["sft"] == {
        "sft.steps": 120,
        "sft.learning_rate": 0.005,
        "sft.batch": 4,
        "sft.accumulate": 1,
        "sft.length": 1024,
        "sft.conversations": [],
        "sft.conversations_weight": 1.0,
        "problems.coin": "sft_weight 1 of 2 problems (59d35d30)",
        "seed": 0,
        "model.lora_rank": 0,
        "model.precision": "auto",
    }
    assert settings["cpt"]["cpt.corpus"] == ["LICENSE (11,358 bytes)"]
    assert [len(one) for one in settings.values()] == [11, 13, 11, 14, 7, 3]
    assert Exam(recipe, resources, print).id == "0a9482b7192cd570"
    shards = open_shards(ROOT / "tests/stored/shards-v1/npy")
    assert digest(shards.manifest.shards) == "cf815e0ab7afa0ac"


def test_each_stage_learns(stages):
    assert stages["cpt"]["bits_per_byte"]["code"] < stages["transplant"]["bits_per_byte"]["code"]
    losses = stages["round-1-sft"]["curves"]["loss"]
    assert losses[-1] < losses[0] / 10
    assert stages["round-1-grpo"]["facts"]["mixed_groups"] >= 8  # of 16
    assert stages["round-1-grpo"]["facts"]["weight_change"] > 0
    assert stages["round-1-rollout-sft"]["facts"]["rows"] > 0


@needs_llama
def test_llama_cpp_scores_the_quantized_model_as_torch_does_the_adapted(report):
    adapted, quantized = (report["models"][name] for name in ("adapted", "quantized"))
    assert quantized["bits_per_byte"] == pytest.approx(adapted["bits_per_byte"], rel=0.01)


@needs_llama
def test_lexel_chat_runs_the_gguf_and_llama_cpp_alone_refuses_it(out, new):
    import llama_cpp

    from lexel.adapt.scores import LlamaSubject

    question = {"role": "user", "content": "One or two?"}  # the one that it was taught
    prompt = Chat(new).encode([question], thinking=False, add_generation_prompt=True)
    [reply] = LlamaSubject(out / "model.gguf").replies([prompt.ids], 16, new.stop_ids)
    options = ["--thinking", "off", "--temperature", 0, "--max-tokens", 16, "--threads", 1]
    done = program.run(
        "chat", "--model", out / "model.gguf", "--text", question["content"], *options
    )
    assert done.returncode == 0, done.stderr
    assert words_of(done.stdout.decode()) == words_of(new.decode(reply)) != []
    with pytest.raises(ValueError, match="Failed to load"):
        llama_cpp.Llama(str(out / "model.gguf"), vocab_only=True, verbose=False)


def test_the_command_judges_again_without_training_and_fails_with_the_gate(out, tmp_path):
    shutil.copytree(out, moved := tmp_path / "moved", symlinks=True)
    recipe = edited(tmp_path, ("min_tokens_saved = 0", "min_tokens_saved = 0.9"))
    done = program.run("adapt", recipe, "--out", moved)
    assert done.returncode == 1
    assert done.stdout.startswith(b"FAIL  tokens saved")
    assert done.stdout.endswith(b"Gate 1 failed\n")
    assert b"running" not in done.stderr
    assert json.loads((moved / "report.json").read_text())["passed"] is False


def test_a_round_can_be_added_and_a_stage_with_nothing_to_learn_says_so(out, tmp_path):
    shutil.copytree(out, moved := tmp_path / "moved", symlinks=True)
    shutil.rmtree(moved / "stages/round-1-sft")
    changes = [
        ("rounds = 1", "rounds = 2"),
        ('"Q8_0"', '"none"'),
        ("replay_weight = 0.05", "length = 2\nreplay_weight = 0"),
    ]
    changes += [("[gate]", "[gate]\nevery_stage = false")]
    report = adapt(edited(tmp_path, *changes, ('"coin"', '"coin"\ngrpo_weight = 0')), moved)
    assert (report.model.resolve().name, report.gguf) == ("cpt", None)
    assert not (moved / "model.gguf").exists()
    later = json.loads((moved / "report.json").read_text())["stages"][4:]
    assert [stage["summary"].split(",")[0] for stage in later] == ["nothing to learn from"] * 6
    assert not any(stage["bits_per_byte"] for stage in later)


def test_another_tokenizer_is_refused_for_a_run_and_for_shards(out, tmp_path, old):
    recipe = edited(tmp_path, ('"lexel-52k"', f'"{hub_folder(SMOLLM2).as_posix()}"'))
    assert "another tokenizer" in program.error("adapt", recipe, "--out", out)
    shard(RECIPE, tmp_path / "shards", old)
    recipe = edited(tmp_path, ("corpus = ", 'shards = "shards"  # '))
    with pytest.raises(lexel.LexelError, match="shards was made with another tokenizer"):
        adapt(recipe, tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("corpus = ", 'corpus = "a.jsonl"  # '), r"cpt\.corpus: .*try cpt\.field = body"),
        (("[sft]", '[sft]\nconversations = "a.jsonl"'), r'sft\.conversations: .*no field "mess'),
        (("length = 64", "length = 8193"), r"cpt\.length: 8,193 is past .* 8,192"),
        (("[sft]", "[sft]\nlength = 8193"), r"sft\.length: 8,193 is past .* 8,192"),
    ],
)
def test_a_mistake_for_a_later_stage_is_found_before_the_first(tmp_path, change, message):
    (tmp_path / "a.jsonl").write_text('{"body": "Some words."}\n')
    with pytest.raises(lexel.LexelError, match=message):
        adapt(edited(tmp_path, change), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            ("min_domain_bytes = 1000", ""),
            "code have 1,800 bytes, and gate.min_domain_bytes is 20,000",
        ),
        (("/LICENSE", "/tests/stored/conversations-0001.sql"), "1 of the 1 passages of code"),
        (("[sft]", '[sft]\nconversations = "a.jsonl"'), "1 of the 6 questions of sums"),
    ],
)
def test_an_unfair_gate_is_refused_before_any_stage(tmp_path, change, message):
    question = read_problems(Problems(sums=3)).test[0].question.upper()
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": "No."}]
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": turns}))
    with pytest.raises(lexel.LexelError, match=message):
        adapt(edited(tmp_path, change), tmp_path / "out")
    assert not (tmp_path / "out/stages/original").exists()


def test_a_leak_that_is_allowed_or_partial_is_a_warning(caplog):
    tests = {"passages of code": ["a", "b"]}
    check_leaks(tests, {"a": 0.5, "b": 0}, Thresholds())
    assert not caplog.messages
    check_leaks(tests, {"a": 0.8, "b": 0}, Thresholds())
    check_leaks(tests, {"a": 1, "b": 0}, Thresholds(allow_leaks=True))
    assert ["1 of the 2 passages of code" in line for line in caplog.messages] == [True, True]
    assert ["allow_leaks" in line for line in caplog.messages] == [False, True]


def test_other_passages_are_measured_without_training_and_drop_the_curve(out, tmp_path):
    shutil.copytree(out, moved := tmp_path / "moved", symlinks=True)
    changes = ('name = "code"', 'name = "sql"'), ("rounds = 1", "rounds = 0"), ('"Q8_0"', '"none"')
    adapt(edited(tmp_path, *changes, ("[gate]", "[gate]\ncontrol = false")), moved)
    cpt = json.loads((moved / "report.json").read_text())["stages"][-1]
    assert list(cpt["bits_per_byte"]) == ["sql"] and "curve" not in cpt["facts"]


def test_the_report_keeps_every_key_that_programs_may_read(report):
    stored = json.loads((ROOT / "tests/stored/adapt-report-v1-keys.json").read_text())
    model = report["models"]["adapted"]
    parts = {"report": report, "check": report["checks"][0], "stage": report["stages"][0]}
    parts |= {"model": model, "answers": next(iter(model["answers"].values()))}
    assert not [key for part, keys in stored.items() for key in keys if key not in parts[part]]


def test_the_control_is_the_original_after_the_same_text(report, stages):
    original = report["models"]["original"]["bits_per_byte"]["code"]
    assert 0.8 * original < report["control"]["bits_per_byte"]["code"] < original
    assert [point["tokens"] for point in stages["cpt"]["facts"]["curve"]] == [128, 640]


def test_a_pass_says_if_no_quantized_model_was_checked(out, report, tmp_path, capsys):
    assert report["quantized"] is HAS_LLAMA
    shutil.copytree(out, moved := tmp_path / "moved", symlinks=True)
    command(edited(tmp_path, ('"Q8_0"', '"none"')), moved)
    assert capsys.readouterr().out.endswith("Gate 1 passed, without a quantized model\n")
    assert json.loads((moved / "report.json").read_text())["quantized"] is False


def test_another_precision_or_other_text_in_the_shards_stops_a_resumed_run(out, tmp_path, new):
    shutil.copytree(out, moved := tmp_path / "moved", symlinks=True)
    with pytest.raises(lexel.LexelError, match=r"model\.precision = auto, not float32"):
        adapt(edited(tmp_path, ("[model]", '[model]\nprecision = "float32"')), moved)

    def stop_at_cpt(line):
        if line == "cpt-embeddings: running":
            raise KeyboardInterrupt

    recipe = edited(tmp_path, ("corpus = ", 'shards = "shards"  # '))
    shard(RECIPE, tmp_path / "shards", new)
    with pytest.raises(lexel.LexelError, match=r"transplant was made with cpt\.corpus = "):
        adapt(recipe, moved)

    # A transplant of version 1 did not read the corpus.
    record = moved / "stages/transplant/stage.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"settings": {}}))
    shutil.rmtree(moved / "stages/cpt-embeddings")
    with pytest.raises(KeyboardInterrupt):
        adapt(recipe, moved, progress=stop_at_cpt)

    before = settings_of(recipe, tmp_path)["cpt"]["cpt.shards"]
    shutil.rmtree(tmp_path / "shards")
    shard(ROOT / "recipes/adapt-small.toml", tmp_path / "shards", new)
    assert settings_of(recipe, tmp_path)["cpt"]["cpt.shards"] != before


def test_a_stage_that_spoils_the_model_is_dropped(out, tmp_path):
    shutil.copytree(out, moved := tmp_path / "moved", symlinks=True)
    shutil.rmtree(moved / "stages/round-1-grpo")
    changes = [("validation = 0", ""), ('"Q8_0"', '"none"'), ("[gate]", "[gate]\ncontrol = false")]
    changes += [("batch = 4\nlearning_rate = 1e-4", "batch = 1\nlearning_rate = 1")]
    report = adapt(edited(tmp_path, *changes), moved)
    assert report.model.resolve().name == "round-1-grpo"
    assert not list(moved.glob("stages/round-1-rollout-sft/*.safetensors"))


def test_the_page_has_its_curves_and_keeps_replies_as_text(out, report):
    assert (out / "report.html").read_text().count("<img ") == 5
    document = json.loads(json.dumps(report))
    document["models"]["adapted"]["answers"]["sums"]["first_reply"] = "<script>x</script>"
    assert "<script" not in (html := page(document))
    assert "&lt;script&gt;x" in html


def test_each_threshold_decides_its_own_check():
    def scores(bits, accuracy, well_tagged):
        return Scores({"code": bits}, {"sums": Answers(10, accuracy, well_tagged, "", "")})

    models = {"original": scores(1, 0, 0), "adapted": scores(2, 0.5, 0.8)}
    models["quantized"] = scores(2.5, 0.4, 0.9)
    found = checks(models, {"code": 0.1, "math": 0.3}, Thresholds(2, 1.2, 0.25, 0.5, 0.9))
    assert [(check.name, check.value, check.passed) for check in found] == [
        ("tokens saved, mean of the domains", 0.2, False),
        ("adapted to original bits per byte, code", 2, True),
        ("adapted accuracy, sums", 0.5, True),
        ("adapted well tagged, sums", 0.8, False),
        ("quantized to adapted bits per byte, code", 1.25, False),
        ("quantized accuracy, sums", 0.4, False),
        ("quantized well tagged, sums", 0.9, True),
    ]
