"""This process's rank, which defaults to that in `torch.distributed`."""

import sys


def has_started() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def share(rank: int | None, world_size: int | None) -> tuple[int, int]:
    distributed = sys.modules["torch.distributed"] if has_started() else None
    if world_size is None:
        world_size = distributed.get_world_size() if distributed else 1
    if rank is None:
        rank = distributed.get_rank() if distributed and world_size != 1 else 0
    return rank, world_size
