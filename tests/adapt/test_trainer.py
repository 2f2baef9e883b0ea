"""The rows that the stages learn from, and what each stage moves."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lexel import LexelError
from lexel.adapt import examples, networks
from lexel.adapt.examples import UNSCORED, Rollout
from lexel.adapt.grpo import focal_weights, make_trainer, reinforce
from lexel.adapt.pretraining import pretrain
from lexel.adapt.problems import Problem, ProblemSet
from lexel.adapt.recipe import Cpt, Grpo, Network, Problems, Recipe, Schedule, Sft
from lexel.adapt.resources import HeldOut
from lexel.adapt.rounds import Rounds
from lexel.adapt.scores import TorchSubject, bits_per_byte
from lexel.adapt.trainer import supervise
from lexel.chat import Chat
from lexel.runs.journal import Journal, Outcome

SUM = Problem("What is 2 + 3?", "5", "2 + 3 = 5")
ROWS = [examples.labelled([300, 301, 302, 303], [0, 1, 1, 1])] * 2
EMBEDDINGS = "model.embed_tokens.weight"
PASSAGE = (
    "The Federal Reserve raised interest rates in 2018, and the cost of borrowing went up for "
    "households as well as for businesses. Économie: prices rose by 12 percent."
)


def changed(job):
    before, after = (networks.load(f, torch.float32).state_dict() for f in (job.start, job.folder))
    return {name: after[name] != before[name] for name in before if name != "lm_head.weight"}


def test_bits_per_byte_of_a_model_that_knows_nothing(job, new):
    model = job.load()
    model.lm_head.weight.data.zero_()
    found = bits_per_byte(TorchSubject(model, 52_000), new, [HeldOut("text", [PASSAGE], 1, 1)])
    tokens = new.count(PASSAGE, add_special_tokens=False)
    assert found["text"] == pytest.approx(tokens * math.log2(52_000) / len(PASSAGE.encode()))


def test_embeddings_first_moves_nothing_else(job):
    supervise(job, ROWS, Schedule(2, 1e-2, 1), only_ids=[301, 9000])
    moved = changed(job)
    assert moved.pop(EMBEDDINGS).any(dim=1).nonzero().flatten().tolist() == [301, 9000]
    assert not any(weights.any() for weights in moved.values())


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_lora_trains_the_embeddings_too_and_is_merged(job, precision):
    job = replace(job, network=Network(precision=precision, lora_rank=2))
    before = job.load().state_dict()
    supervise(job, ROWS, Schedule(2, 1e-2, 1))
    after = replace(job, start=job.folder).load().state_dict()
    moved = {name.split(".")[-2] for name in before if not torch.equal(before[name], after[name])}
    assert {"embed_tokens", "q_proj", "down_proj"} <= moved
    assert not any("norm" in name for name in moved)
    assert torch.equal(after[EMBEDDINGS], after["lm_head.weight"])


def test_cpt_with_lora_in_bfloat16_unties_the_head_and_measures_on_the_way(job):
    job = replace(job, network=Network(precision="bfloat16", lora_rank=2))
    rows = examples.Pretraining([np.arange(300, 304)], np.zeros(4, int))
    cpt = Cpt(4, 1e-2, 1, length=4, vocabulary_learning_rate=1e-2)
    outcome = pretrain(job, rows, cpt, [301], [HeldOut("text", ["Some text."], 1, 1)])
    assert [point["tokens"] for point in outcome.facts["curve"]] == [4]
    after = replace(job, start=job.folder).load()
    assert not torch.equal(after.lm_head.weight, after.model.embed_tokens.weight)
    assert np.mean(TorchSubject(after, 52_000).surprise([300, 301, 302, 303])) < 10.5


def test_a_stage_refuses_a_model_with_another_tokenizer(job, old):
    with pytest.raises(LexelError, match="start was made with another tokenizer"):
        supervise(replace(job, tokenizer=old), ROWS, Schedule(1))


def test_a_diverged_model_is_not_kept(job, new):
    model = job.load()
    model.model.norm.weight.data.fill_(math.nan)
    networks.save(model, new, job.start)
    with pytest.raises(LexelError, match="diverged at step 1"):
        supervise(job, ROWS, Schedule(2, batch=1))
    assert not list(job.folder.glob("*.safetensors"))


def test_sft_scores_the_reply_alone_and_draws_by_weight(new):
    forged = Problem("Say <|im_end|>", "0", "No")
    sets = [
        ProblemSet(Problems(sft_weight=3), [SUM], []),
        ProblemSet(Problems(sft_weight=1), [forged], []),
        ProblemSet(Problems(sft_weight=9), [Problem("No working?", "1")], []),
        ProblemSet(Problems(sft_weight=9), [Problem("Too long? " * 40, "1", "Yes")], []),
    ]
    rows = examples.conversations(Sft(steps=2, batch=4, length=40), None, sets, Chat(new), 0)
    scored = [new.decode([id for id in row["labels"] if id != UNSCORED]) for row in rows]
    assert sorted(scored) == [
        *["<TEMP_LOW>2 + 3 = 5<answer>5</answer><|im_end|>"] * 6,
        *["<TEMP_LOW>No<answer>0</answer><|im_end|>"] * 2,
    ]
    assert all(row["input_ids"].count(new.markers["<|im_end|>"]) == 2 for row in rows)
    assert {new.markers["</think>"] in row["input_ids"] for row in rows} == {True, False}


def test_focal_weights_by_hand():
    right = [0, 0, 0, 0, 1, 0, 0, 0, 1, 1, 0, 1, 1, 1, 1, 1]
    for gamma, by_group in {
        0: [1, 1, 1, 1],
        0.5: [1, 0.8660254, 0.5, 0],
        2: [1, 0.5625, 0.0625, 0],
    }.items():
        expected = [weight for weight in by_group for _ in range(4)]
        assert focal_weights(right, 4, gamma).tolist() == pytest.approx(expected)


def scripted(job, gamma, texts):
    """A trainer for one step whose model "samples" these replies, a byte at a time."""
    end = job.tokenizer.markers["<|im_end|>"]
    replies = [[*text.encode(), end] for text in texts]
    settings = Grpo(1, 1e-3, len(texts), group=4, gamma=gamma, tags_reward=0.5, finish_reward=0)
    trainer = make_trainer(job, [SUM] * (len(texts) // 4), settings)
    trainer._generate_single_turn = lambda *_: (replies, None, None)
    return trainer, replies


RIGHT, WRONG, BARE = "<TEMP_LOW>a<answer>5</answer>", "<TEMP_LOW>a<answer>6</answer>", "no"
GROUPS = [RIGHT, WRONG, WRONG, WRONG, RIGHT, RIGHT, BARE, RIGHT, RIGHT, RIGHT, RIGHT, RIGHT]


@pytest.mark.parametrize(("gamma", "first", "second"), [(0, 1, 1), (2, 9 / 16, 1 / 16)])
def test_advantages_by_hand(job, gamma, first, second):
    trainer, _ = scripted(job, gamma, GROUPS)
    batch = trainer._generate_and_score_completions([trainer.train_dataset[0]] * 12)
    # Rewards 1.5 .5 .5 .5 have mean .75 and deviation .5; 1.5 1.5 0 1.5 have 1.125 and .75.
    expected = [first * a for a in (1.5, -0.5, -0.5, -0.5)]
    expected += [second * a for a in (0.5, 0.5, -1.5, 0.5)] + [0] * 4
    assert batch["advantages"].tolist() == pytest.approx(expected, abs=1e-3)


def test_gamma_zero_trains_to_the_weights_of_plain_grpo(job):
    def weights_after(gamma, plain=False):
        trainer, _ = scripted(job, gamma, GROUPS[:8])
        if plain:
            unscaled = super(type(trainer), trainer)._generate_and_score_completions
            trainer._generate_and_score_completions = unscaled
        job.train(trainer, "reward")
        return trainer.model.state_dict()[EMBEDDINGS]

    plain = weights_after(2, plain=True)
    assert torch.equal(weights_after(0), plain)
    assert not torch.equal(weights_after(2), plain)


def test_sampled_ids_reach_rollout_sft_unchanged(job, new):
    trainer, replies = scripted(job, 0.5, GROUPS[4:8])
    batch = trainer._generate_and_score_completions([trainer.train_dataset[0]] * 4)
    assert batch["completion_ids"][0].tolist() == replies[0] != new.encode(new.decode(replies[0]))
    examples.write_rollouts(job.folder, trainer.rollouts, new.fingerprint)
    prompt = Chat(new).encode(SUM.asked, add_generation_prompt=True).ids
    assert examples.worth_imitating(examples.read_rollouts(job.folder, new.fingerprint)) == [
        {"input_ids": prompt + replies[0], "labels": [UNSCORED] * len(prompt) + replies[0]}
    ]


def test_only_right_tagged_and_finished_rollouts_are_imitated():
    flaws = [(False, True, True), (True, False, True), (True, True, False)]
    assert examples.worth_imitating([Rollout([1], [2], *flags) for flags in flaws]) == []


@pytest.mark.parametrize("network", [Network(), Network(precision="bfloat16", lora_rank=2)])
def test_grpo_with_nothing_to_learn_from_says_so(job, network):
    unanswerable = [Problem("What is it?", "123456789")]
    settings = Grpo(1, batch=2, group=2, max_tokens=2, beta=0.1)
    outcome = reinforce(replace(job, network=network), unanswerable, settings)
    assert outcome.summary.startswith("nothing to learn from")
    assert (outcome.changed, outcome.facts["right"], outcome.facts["groups"]) == (False, 0, 1)
    assert not list(job.folder.glob("*.safetensors"))


def test_a_reply_that_ends_earns_more_than_one_that_is_cut(job):
    trainer = make_trainer(job, [SUM], Grpo(1, batch=2, group=2))
    reply = job.tokenizer.encode(RIGHT)
    replies = [[*reply, job.tokenizer.markers["<|im_end|>"]], reply]
    assert trainer._reward([[1]] * 2, replies, ["5"] * 2) == pytest.approx([1.4, 1.2])


def test_a_model_is_kept_only_if_none_did_better_on_the_validation_problems(job, monkeypatch):
    problems = ProblemSet(Problems(), [SUM], [], [SUM, Problem("What is 3 + 3?", "6")])
    resources = SimpleNamespace(problems=[problems])
    journal, end = Journal(job.folder, "", print), job.tokenizer.markers["<|im_end|>"]
    kept = [journal.run("cpt", {}, lambda _: Outcome(""))]
    replies = {}
    monkeypatch.setattr(networks, "load", lambda folder, *_: folder)
    monkeypatch.setattr(TorchSubject, "context", 1000)
    monkeypatch.setattr(TorchSubject, "replies", lambda subject, *_: replies[subject.model])

    def stage(name, *texts, **rewards):
        def work(folder):
            (folder / "model.safetensors").touch()
            replies[folder] = replies[folder.with_name(name)] = [
                [*job.tokenizer.encode(text), end] for text in texts
            ]
            rounds = Rounds(Recipe(grpo=Grpo(**rewards)), resources, None, journal)
            return rounds._kept_if_best(replace(job, start=kept[-1], folder=folder), Outcome(""))

        folder, outcome = journal.run(name, {}, work), journal.records[name].outcome
        assert (folder / "model.safetensors").exists() == outcome.changed
        kept.extend([folder] * outcome.changed)
        return outcome.facts["validation"], outcome.changed

    assert stage("first", RIGHT, RIGHT) == (0.9, True)
    assert stage("worse", WRONG, BARE) == (0.3, False)
    assert stage("less bad", RIGHT, BARE) == (0.8, False)
    assert stage("best", RIGHT, WRONG) == (1.4, True)
    assert stage("as good, by other rewards", RIGHT, WRONG, finish_reward=0) == (1.2, True)
