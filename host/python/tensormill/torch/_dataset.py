"""A map-style dataset, for those who keep their own `DataLoader`."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import torch.utils.data

from .. import _dataset as stored
from .._arguments import PathLike
from .._host import Host
from .._loader import Part
from .._mix import Mix
from .._options import Options
from .._recipe import Recipe
from ..errors import UsageError
from ._callers import lightning_progress
from ._passes import EPOCH, Followed
from ._tensors import Batch, Samples, as_tensors


class Dataset(Followed, torch.utils.data.Dataset[Batch]):
    """Every window, unshuffled, as a dict of tensors. A batch of them is gathered in one call."""

    def __init__(
        self,
        dataset: stored.Dataset,
        recipe: Recipe | PathLike | None = None,
        *,
        part: Part = "train",
        host: Host | None = None,
        **options: Unpack[Options],
    ) -> None:
        for name in ("batch_size", "shuffle", "drop_last"):
            if name in options:
                raise UsageError(f"{name} has no effect on a Dataset; give it to the DataLoader")
        if isinstance(dataset, Mix) and part == "train" and dataset.sources[0].weight is not None:
            raise UsageError("a sampler would ignore the weights; use tensormill.torch.Loader")
        # A recipe's own `drop_last` would refuse a part that is smaller than one of its batches.
        options["drop_last"] = False
        super().__init__(dataset, recipe, options, part, (0, 1), host)

    @property
    def epoch(self) -> int:
        """The epoch whose random draws samples get. Each pass of a `DataLoader` is a new one."""
        announced = self._announced(EPOCH)
        return super().epoch if announced is None else announced

    def state_dict(self) -> dict[str, Any]:
        """The epoch. The place in it is the sampler's to keep."""
        return self._state_at(self.epoch, 0)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes that the epoch of the pass that is starting, or else of the next."""
        epoch, self._is_fresh, self._accelerated = self._position_in(state).epoch, False, None
        progress = None if torch.utils.data.get_worker_info() else lightning_progress()
        if progress and progress.is_after_epoch:
            epoch += 1
        if epoch != self._position.epoch:
            self._drop_early_pass()
        # In place, since a `StatefulDataLoader` calls this once its pass has begun.
        self._position.restart(epoch)
        self._tell_parent(epoch)

    def __len__(self) -> int:
        return self.total_samples

    def __getitem__(self, index: int) -> Batch:
        return {name: tensor[0] for name, tensor in as_tensors(self._take([index])).items()}

    def __getitems__(self, indexes: Sequence[int]) -> Sequence[Batch]:
        if type(self).__getitem__ is not Dataset.__getitem__:
            return [self[index] for index in indexes]  # A subclass has its own idea of a sample.
        return Samples(as_tensors(self._take(indexes)), len(indexes))
