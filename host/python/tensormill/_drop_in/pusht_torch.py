"""Push-T's dataset, under the name and signature that existing training scripts use."""

from collections.abc import Sequence

import numpy as np
import torch.utils.data
from torch import Tensor

from .._arrays import Array, as_numbers
from .._dataset import Dataset, checked_ends
from .._loader import Loader
from ..torch._tensors import Samples, as_tensors
from .pusht import Normalizer, build_valid_indices


class PushtChunkDataset(torch.utils.data.Dataset[tuple[Tensor, Tensor]]):
    """Each state with the `chunk_size` actions that start there, as float32 tensors.

    The arrays are normalized and copied once, so later changes to them are not seen.
    """

    def __init__(
        self,
        states: Array,
        actions: Array,
        episode_ends: Array,
        chunk_size: int,
        normalizer: Normalizer | None = None,
    ) -> None:
        self.states, self.actions = states, actions
        self.chunk_size, self.normalizer = chunk_size, normalizer
        self.indices = build_valid_indices(episode_ends, chunk_size)

        # A script may split its data by passing only the first episodes' ends.
        ends = checked_ends(episode_ends)
        frames = slice(ends.max(initial=0))
        state, action = as_numbers("states", states)[frames], as_numbers("actions", actions)[frames]
        if normalizer is not None:
            state, action = normalizer.normalize_state(state), normalizer.normalize_action(action)
        data = Dataset(
            {"state": state.astype(np.float32), "action": action.astype(np.float32)}, ends
        )
        windows = {"state": "0", "action": f"0:{chunk_size}"}
        self._loader = Loader(data, windows=windows) if len(self) else None

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, idx: int) -> tuple[Tensor, Tensor]:
        states, actions = self._gather([idx])
        return states[0], actions[0]

    def __getitems__(self, indexes: Sequence[int]) -> Sequence[tuple[Tensor, Tensor]]:
        if type(self).__getitem__ is not PushtChunkDataset.__getitem__:
            return [self[index] for index in indexes]  # A subclass has its own idea of a sample.
        return Samples(self._gather(indexes), len(indexes))

    def _gather(self, indexes: Sequence[int]) -> list[Tensor]:
        if self._loader is None:
            raise IndexError(f"no episode has {self.chunk_size} frames")
        batch = as_tensors(self._loader.take(indexes))
        return [batch["state"], batch["action"]]
