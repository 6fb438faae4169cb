"""What the trainer takes for its data loaders. LeRobot's own samplers decide the order."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from accelerate import PartialState
from accelerate.data_loader import BatchSamplerShard
from torch.utils.data import DataLoader, Subset, default_collate

from ..torch._tensors import Batch
from ._datasets import Episodes, MixedEpisodes
from ._seams import moved


class Batches:
    """One process's batches, as a `DataLoader` gives them once Accelerate has prepared it."""

    def __init__(self, theirs: DataLoader[Any], parallel: Any) -> None:
        self.sampler: Any = theirs.sampler
        self._subsets, dataset = [], theirs.dataset
        while isinstance(dataset, Subset):
            self._subsets.append(dataset.indices)
            dataset = dataset.dataset
        is_plain = theirs.collate_fn is default_collate
        if not isinstance(dataset, Episodes) or theirs.batch_sampler is None or not is_plain:
            raise moved("what make_dataloaders returns")
        self._episodes, self._loader = dataset, dataset.loader
        self._order: Iterable[list[int]] = theirs.batch_sampler
        processes = parallel.dp_world_size
        self._samples_per_step = (theirs.batch_size or 1) * processes
        if processes > 1:
            self._order = BatchSamplerShard(self._order, processes, parallel.dp_rank)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def _begin_pass(self) -> Iterable[list[int]]:
        if not hasattr(self.sampler, "state_dict"):
            return self._order
        state = self.sampler.state_dict()
        self._loader.set_epoch(state["epoch"])
        steps, rest = divmod(state["start_index"], self._samples_per_step)
        if rest:
            return self._order
        # Processes fill their last batches from the epoch's first samples, so resume from there.
        self.sampler.load_state_dict(state | {"start_index": 0})
        return islice(self._order, steps, None)

    def _in_episodes(self, indexes: list[int]) -> list[int]:
        for subset in self._subsets:
            indexes = [subset[index] for index in indexes]
        return indexes

    def __iter__(self) -> Iterator[Batch]:
        order = map(self._in_episodes, self._begin_pass())
        yield from _on_device(self._episodes, self._loader.take_each(order))


class MixedBatches:
    """One process's batches of a mixture. The mixer decides the order, so this is the sampler too."""

    def __init__(self, episodes: MixedEpisodes, policy: Any, step: int, parallel: Any) -> None:
        self.sampler, self._episodes = self, episodes
        self._loader = episodes.loader_of_rank(policy, parallel.dp_rank, parallel.dp_world_size)
        epoch, batch = divmod(step, len(self._loader))
        self._loader.load_state_dict(self.state_dict() | {"epoch": epoch, "batch": batch})

    def state_dict(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def __iter__(self) -> Iterator[Batch]:
        return _on_device(self._episodes, self._loader)


def _on_device(episodes: Episodes, batches: Iterable[dict[str, Any]]) -> Iterator[Batch]:
    device = PartialState().device
    for batch in map(episodes.as_lerobot_batch, batches):
        yield {
            name: values.to(device) if isinstance(values, torch.Tensor) else values
            for name, values in batch.items()
        }


def make_loaders(
    make_theirs: Callable[..., Any],
    cfg: Any,
    dataset: Episodes,
    eval_dataset: Episodes | None,
    step: int,
    parallel_dims: Any,
) -> tuple[Batches | MixedBatches, Batches | None]:
    """LeRobot's own loaders are made and never started, so no worker process is."""
    training, held_out = make_theirs(cfg, dataset, eval_dataset, step, parallel_dims)
    if not hasattr(training.sampler, "state_dict"):
        raise moved("its sampler")
    evaluation = None if held_out is None else Batches(held_out, parallel_dims)
    if isinstance(dataset, MixedEpisodes):
        return MixedBatches(dataset, cfg.policy, step, parallel_dims), evaluation
    return Batches(training, parallel_dims), evaluation
