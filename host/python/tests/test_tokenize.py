"""`tokenize`, beside the `tokenizers` package on real tokenizers."""

import json
import pickle
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

import tensormill as tm
from plugins_support import with_tasks
from support import ROOT, from_environment, run
from tokenizer_files import tokenizer_of

GPT2 = "distilbert/distilgpt2"
TASKS = ["Pick up the red cup.", "把杯子叠起来", "Поставь  чашку\n", "コップを置く 🤖", "ضع الكوب"]
PIECES = [
    *TASKS,
    *(
        "it's",
        "I'LL",
        " ",
        "  ",
        "\t",
        "\r\n",
        "\u00a0",
        "\u3000",
        "\ufeff",
        "3.14",
        "12345",
        "...",
    ),
    *("<|endoftext|>", "[MASK]", "</s>", "<unk>", "é", "e\u0301", "ﬁ", "İ", "ß", "Σ", "①", "Ａ"),
    *("컵을 놓아", "कप उठाओ", "หยิบถ้วย", "👩‍👩‍👧", "הרם", "x", "_", "▁"),
]
MODELS = [
    GPT2,
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
]


def texts():
    rng = random.Random(0)
    return ["", *PIECES, *("".join(rng.choices(PIECES, k=rng.randrange(6))) for _ in range(1000))]


def tokenize(model=GPT2, **config):
    return tm.Transform("tokenize", {"tokenizer": tokenizer_of(model)} | config)


def step(model=GPT2, **config):
    return tm.Step("tokenize", tokenize(model, **config).config)


def expected(tasks):
    return [it.ids for it in Tokenizer.from_file(tokenizer_of(GPT2)).encode_batch(list(tasks))]


def unpadded(batch):
    return [
        ids[mask].tolist() for ids, mask in zip(batch["task_ids"], batch["task_mask"], strict=True)
    ]


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return with_tasks(tmp_path_factory.mktemp("robot"), TASKS)


@pytest.mark.parametrize("model", MODELS)
def test_ids_and_masks_are_those_of_the_tokenizers_package(model):
    peer, batch = (
        Tokenizer.from_file(tokenizer_of(model)),
        step(model, length=128).forward({"task": texts()}),
    )
    if peer.padding is None:
        pad = next(
            it for it in ("<pad>", "[PAD]", "<|endoftext|>") if peer.token_to_id(it) is not None
        )
        peer.enable_padding(length=128, pad_id=peer.token_to_id(pad))
    for text, ids, mask in zip(texts(), batch["task_ids"], batch["task_mask"], strict=True):
        encoding = peer.encode(text)
        assert (ids.tolist(), mask.tolist()) == (encoding.ids, encoding.attention_mask), text
    assert batch["task"] == texts() and batch["task_ids"].dtype == np.int64


def test_a_long_text_is_refused_unless_it_may_be_cut():
    bert, long = "google-bert/bert-base-uncased", {"task": ["one two three four five six"]}
    with pytest.raises(tm.RefusedError, match="has 8 tokens, and `length` is 5"):
        step(bert, length=5).forward(long)
    peer = Tokenizer.from_file(tokenizer_of(bert))
    peer.enable_truncation(5)
    assert unpadded(step(bert, length=5, truncate=True).forward(long)) == [
        peer.encode(long["task"][0]).ids
    ]


def test_a_file_may_cut_at_one_length_and_pad_to_another(tmp_path):
    peer = Tokenizer.from_file(tokenizer_of("google-bert/bert-base-uncased"))
    peer.enable_truncation(5)
    peer.enable_padding(length=8)
    peer.save(str(tmp_path / "both.json"))
    ids = step(tokenizer=tmp_path / "both.json").forward({"task": TASKS})["task_ids"]
    assert ids.tolist() == [peer.encode(task).ids for task in TASKS]


def test_padding_may_be_on_the_left_or_absent():
    ids = expected(TASKS)
    left = step(pad="left", pad_token="!").forward({"task": TASKS})
    assert left["task_ids"].tolist() == [[0] * (48 - len(it)) + it for it in ids]
    assert unpadded(left) == ids
    assert [it.tolist() for it in step(pad="none").forward({"task": TASKS})["task_ids"]] == ids


def test_a_frozen_recipe_carries_the_tokenizer(robot, tmp_path):
    copy = Path(shutil.copy(tokenizer_of(GPT2), tmp_path))
    copy.write_bytes(b"\xef\xbb\xbf" + copy.read_bytes())
    options = {"preset": "lerobot", "transforms": [tokenize(tokenizer=copy)], "batch_size": 50}
    loader = tm.Loader(tm.open(robot), **options)
    batches = list(loader)
    assert all(unpadded(batch) == expected(batch["task"]) for batch in batches)
    loader.freeze().save(tmp_path / "policy.frozen")
    copy.unlink()

    frozen = pickle.loads(pickle.dumps(tm.FrozenRecipe.load(tmp_path / "policy.frozen")))
    one = frozen.normalize(
        {"task": "a new task", "observation.state": batches[0]["observation.state"][0]}
    )
    assert one["task"] == "a new task" and one["task_ids"].shape == (48,)
    assert [one["task_ids"][one["task_mask"]].tolist()] == expected(["a new task"])
    assert unpadded(frozen.normalize({"task": TASKS})) == expected(TASKS)
    assert tm.digest(tm.Loader(tm.open(robot), frozen)) == tm.digest(batches)
    command = from_environment("TENSORMILL_COMMAND"), "batches", robot, "--json", "--recipe"
    assert json.loads(run(*command, tmp_path / "policy.frozen"))["digest"] == tm.digest(batches)


def test_a_checkpoint_does_not_resume_with_another_tokenizer(robot):
    first, other = (
        tm.Loader(tm.open(robot), windows={"task": 0, "action": 0}, transforms=[tokenize(model)])
        for model in (GPT2, "FacebookAI/roberta-base")
    )
    with pytest.raises(tm.UsageError, match="checkpoint"):
        other.load_state_dict(first.state_dict())


def test_ragged_ids_pass_through_a_mixture_and_workers(robot, tmp_path):
    other = with_tasks(tmp_path / "other", ["wipe the table, twice", "open"])
    mix = tm.Mix([tm.Source(tm.open(robot)), tm.Source(tm.open(other), name="b")])
    options = {
        "windows": {"task": 0, "action": 0},
        "transforms": [tokenize(pad="none")],
        "batch_size": 64,
    }
    loader = tm.torch.Loader(mix, **options)
    batches = list(torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2))
    assert len(batches) == len(loader)
    for batch in batches:
        rows = zip(batch["task_ids"], batch["task_ids_lengths"], strict=True)
        assert [ids[:length].tolist() for ids, length in rows] == expected(batch["task"])
    one = loader.freeze().normalize({"task": "open"}, source="b")
    assert [one["task_ids"][: one["task_ids_lengths"]].tolist()] == expected([one["task"]])


def test_eval_gives_a_plugin_the_task_if_it_asks():
    config = json.dumps({"tokenizer": {"file": tokenizer_of(GPT2)}})
    command = (
        from_environment("TENSORMILL_COMMAND"),
        "eval",
        ROOT / "components/built/tokenize.wasm",
    )
    assert json.loads(run(*command, "--config", config, "--json"))["passed"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"length": 10**9}, "`length` must be"),
        ({"field": "action"}, "it is a dense tensor, and text is needed"),
        ({"field": "tsak"}, "no such field; choose from action, task"),
        ({"ids": "action"}, "the batch has it already"),
        ({"pad_token": "<nothing>"}, "which the tokenizer does not have"),
        ({"tokenizer": __file__}, "not a tokenizer.json"),
        ({"tokenizer": "absent.json"}, "absent.json"),
    ],
)
def test_a_bad_configuration_is_refused(config, message):
    with pytest.raises(tm.Error, match=message):
        step(**config).forward({"task": ["a"], "action": np.zeros((1, 2))})
