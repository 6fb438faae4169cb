"""Timing kernels on this machine."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from ..errors import UsageError
from ._kernels import CannotMeasureError, Kernel

# A model's weights do not fit any cache, so their copies take turns until they fill this much.
CACHE_BYTES = 128 << 20
MOST_COPIES = 64
ROUNDS = 5
SECONDS_PER_ROUND = 0.004
# A call that takes longer than this is steady enough to be timed once.
SECONDS_OF_ONE_ROUND = 1.0
MOST_CALLS_PER_ROUND = 200


def chosen_device(name: object) -> torch.device:
    try:
        usual = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        device = torch.empty(0, device=usual if name is None else str(name)).device
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"PyTorch cannot use the device {name}: {error}") from error
    if device.type == "meta":
        raise UsageError("the meta device runs nothing, so it cannot be timed")
    return device


def device_name(device: torch.device) -> str:
    """As profilers name it. A processor's name has its threads, since those decide its speed."""
    if device.type != "cpu":
        named = getattr(torch.get_device_module(device), "get_device_name", None)
        return str(named(device)) if named else device.type
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    threads = torch.get_num_threads()
    return (
        f"{model[1] if model else platform.machine()} CPU ({threads} thread{'s' * (threads > 1)})"
    )


def latency_us(kernel: Kernel, device: torch.device) -> float:
    """The median of a few rounds, after one to warm up."""
    try:
        with torch.inference_mode():
            calls = _ready_calls(kernel, device)
            _seconds(calls, 0, 1, device)
            once = max(_seconds(calls, 1, 1, device), 1e-7)
            count = max(1, min(MOST_CALLS_PER_ROUND, int(SECONDS_PER_ROUND / once)))
            turns = range(1 if once > SECONDS_OF_ONE_ROUND else ROUNDS)
            rounds = [_seconds(calls, 2 + at * count, count, device) for at in turns]
    except (RuntimeError, TypeError, IndexError, ValueError) as error:
        raise CannotMeasureError(f"PyTorch refused it: {str(error).splitlines()[0]}") from error
    return statistics.median(rounds) / count * 1e6


def _seconds(calls: list[Callable[[], Any]], first: int, count: int, device: torch.device) -> float:
    turns = [calls[at % len(calls)] for at in range(first, first + count)]
    _wait_for(device)
    start = time.perf_counter()
    for call in turns:
        call()
    _wait_for(device)
    return time.perf_counter() - start


def _wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def _ready_calls(kernel: Kernel, device: torch.device) -> list[Callable[[], Any]]:
    kwargs = {**kernel.kwargs, "device": device} if "device" in kernel.kwargs else kernel.kwargs
    leaves, layout = tree_flatten((kernel.args, kwargs))
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    weights = [at for at, is_weight in zip(places, kernel.is_weight, strict=True) if is_weight]
    if device.type == "cpu" and 3 * sum(leaves[at].nbytes for at in places) > _memory_bytes():
        raise CannotMeasureError("it would fill this machine's memory")
    is_lookup = "embedding" in str(kernel.function)
    indexes = len(leaves[places[0]]) if is_lookup else 1
    generator = torch.Generator().manual_seed(0)
    for at in places:
        leaves[at] = _filled(leaves[at], device, indexes, generator)
    weight_bytes = sum(leaves[at].nbytes for at in weights)
    calls: list[Callable[[], Any]] = []
    for _ in range(min(MOST_COPIES, -(-CACHE_BYTES // weight_bytes)) if weight_bytes else 1):
        own = [leaf.clone() if calls and at in weights else leaf for at, leaf in enumerate(leaves)]
        args, kwargs = tree_unflatten(own, layout)
        calls.append(partial(kernel.function, *args, **kwargs))
    return calls


def _filled(
    like: torch.Tensor, device: torch.device, indexes: int, generator: torch.Generator
) -> torch.Tensor:
    """With the same strides. A short run of random values is repeated, which is quick."""
    span = 1 + sum((n - 1) * step for n, step in zip(like.shape, like.stride(), strict=True) if n)
    run = min(span, 65_537)
    if like.is_floating_point():
        values = torch.randn(run, generator=generator)
    else:
        values = torch.randint(
            2 if like.dtype == torch.bool else indexes, (run,), generator=generator
        )
    values = values.to(device, like.dtype).repeat(-(-span // run))
    return values.as_strided(like.shape, like.stride())


def _memory_bytes() -> float:
    has_count = hasattr(os, "sysconf")
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if has_count else float("inf")
