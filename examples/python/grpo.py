"""A small GRPO loop on GSM8K's rollouts: a producer, a scorer and two trainers share one store.

    python grpo.py example_model_solutions.jsonl [STORE]

The file is in OpenAI's grade-school-math repository (MIT). It has four models' answers to each
question, which stand in for a generator's group of rollouts. STORE is a file or a redis:// URL.
Each trainer has a bigram policy of its own, where a real one would share its gradients.
"""

import argparse
import json
import multiprocessing
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tensormill import kv

MODELS = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"]
GROUP = len(MODELS)
BATCH = 16 * GROUP
LEARNING_RATE = 5.0


def produce(store: kv.Store, path: Path) -> None:
    """Question k's answers get the indexes 4k to 4k + 3, and a text's bytes are its tokens."""
    for number, line in enumerate(path.read_text("utf-8").splitlines()):
        problem = json.loads(line)
        answers = [problem[model]["solution"].encode() for model in MODELS]
        store.put(
            range(number * GROUP, (number + 1) * GROUP),
            {
                "ids": [np.frombuffer(answer, np.uint8) for answer in answers],
                "truth": [problem["ground_truth"]] * GROUP,
            },
        )


def claims(store: kv.Store, fields: list[str], task: str, samples: int) -> Iterator[kv.Claim]:
    """Whole batches while they keep coming, and what is left once all samples have the fields."""
    count, is_complete = BATCH, False
    while True:
        try:
            yield store.claim(fields, task=task, count=count, group=GROUP, timeout=0.5)
        except kv.WaitTimeoutError as late:
            if is_complete and not late.ready:
                return
            count = len(late.ready) if is_complete else BATCH
            is_complete = len(store.ready(fields)) == samples


def final_answer(text: str) -> str:
    return text.rpartition("A:")[2].strip().replace(",", "")


def score(store: kv.Store, samples: int) -> None:
    for claim in claims(store, ["ids", "truth"], "score", samples):
        with claim:
            batch = store.get(claim.indexes, ["ids", "truth"])
            rewards = [
                float(final_answer(ids.tobytes().decode()) == final_answer(truth))
                for ids, truth in zip(batch["ids"], batch["truth"], strict=True)
            ]
            store.put(claim.indexes, {"reward": rewards})


def train(store: kv.Store, samples: int) -> list[int]:
    """Returns the groups that this trainer has trained on."""
    logits, groups, steps = np.zeros((256, 256)), [], 0
    for claim in claims(store, ["ids", "reward"], "train", samples):
        batch = store.get(claim.indexes, ["ids", "reward"])
        rewards = batch["reward"].reshape(-1, GROUP)
        advantages = (rewards - rewards.mean(1)[:, None]) / (rewards.std(1)[:, None] + 1e-6)

        # Each pair of tokens weighs its answer's advantage, spread over the answer's length.
        weights = np.zeros_like(logits)
        for ids, advantage in zip(batch["ids"], advantages.ravel(), strict=True):
            np.add.at(weights, (ids[:-1], ids[1:]), advantage / max(len(ids), 1) / len(claim))
        policy = np.exp(logits) / np.exp(logits).sum(1)[:, None]
        try:
            claim.done()
        except kv.ClaimLostError:
            continue  # The other trainer gets these groups, so this step is dropped.
        steps += 1
        logits += LEARNING_RATE * (weights - weights.sum(1)[:, None] * policy)
        groups += [index // GROUP for index in claim.indexes[::GROUP]]
    print(f"A trainer took {steps} steps on {len(groups):,} groups")
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rollouts", type=Path)
    parser.add_argument("store", nargs="?")
    arguments = parser.parse_args()
    samples = GROUP * len(arguments.rollouts.read_text("utf-8").splitlines())
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(4) as pool:
        store = kv.Store(arguments.store or Path(folder, "kv"), f"grpo-{uuid.uuid4().hex}")
        producer = pool.apply_async(produce, (store, arguments.rollouts))
        scorer = pool.apply_async(score, (store, samples))
        trainers = [pool.apply_async(train, (store, samples)) for _ in range(2)]
        producer.get()
        scorer.get()
        times = Counter(group for trainer in trainers for group in trainer.get())
        reward = store.get(range(samples), "reward")["reward"].mean()
        store.clear()
    twice = sum(count > 1 for count in times.values())
    print(f"{len(times):,} groups were trained on, and {twice} of them twice")
    print(f"The mean reward was {reward:.3f}")


if __name__ == "__main__":
    main()
