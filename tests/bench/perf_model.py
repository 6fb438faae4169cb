"""distilgpt2's price beside its real time, from operators that were measured at other shapes.

Each line of input is a job, as in `peers.py`. The answer is that job's seconds.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from tensormill import perf

# Batches and lengths that the benchmark does not ask for.
OTHER_SIZES = [(1, 10), (1, 40), (2, 48), (1, 200), (2, 320)]
# Widths and vocabularies on either side of distilgpt2's 768 and 50,257.
OTHER_MODELS = [(640, 40_009), (896, 56_003)]


def inputs(batch: int, length: int) -> torch.Tensor:
    return torch.arange(batch * length).reshape(batch, length)


def measure_other_models(source: perf.Source) -> None:
    for width, vocabulary in OTHER_MODELS:
        sizes = {"n_embd": width, "n_head": width // 64, "vocab_size": vocabulary}
        config = transformers.GPT2Config(n_layer=1, bos_token_id=0, eos_token_id=0, **sizes)
        with torch.device("meta"):
            other = transformers.GPT2LMHeadModel(config).eval()
        for size in OTHER_SIZES:
            source.measure(source.price_model(other, inputs(*size)).suggest(None), device="cpu")


def real_seconds(model: Any, ids: torch.Tensor) -> float:
    times = []
    with torch.inference_mode():
        for _ in range(4):
            start = time.perf_counter()
            model(ids)
            times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def serve(source: perf.Source) -> None:
    measure_other_models(source)
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_kernels=False)
    for line in sys.stdin:
        job, batch, length = json.loads(line)
        if job == "real":
            print(real_seconds(model, inputs(batch, length)), flush=True)
            continue
        price = source.price_model(model, inputs(batch, length))
        assert not price.partial, price.missed
        print(getattr(price, job) / 1e6, flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        serve(perf.open(Path(folder, "cpu.perf"), writable=True))
