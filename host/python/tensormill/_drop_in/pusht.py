"""Push-T, under the names and signatures that existing training scripts use."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._arguments import whole_number
from .._arrays import Array, as_numbers
from .._dataset import Dataset, checked_ends, fetch_pusht, open
from .._loader import Loader
from ..errors import UsageError

_SMALLEST_STD = 1e-6
"""What the `mean-std` mode divides a constant column by."""

# Checkpoints hold pickled `Normalizer`s, which earlier releases wrote under this module name.
sys.modules["tensormill._pusht"] = sys.modules[__name__]


@dataclass(frozen=True)
class Normalizer:
    """Means and deviations by column, as plain arrays. A `FrozenRecipe` does more."""

    __module__ = "tensormill"

    state_mean: Array
    state_std: Array
    action_mean: Array
    action_std: Array

    @classmethod
    def from_data(cls, states: Array, actions: Array) -> Self:
        return cls(*_mean_and_std("states", states), *_mean_and_std("actions", actions))

    def normalize_state(self, state: Array) -> Array:
        return _standardized(state, self.state_mean, self.state_std)

    def normalize_action(self, action: Array) -> Array:
        return _standardized(action, self.action_mean, self.action_std)

    def denormalize_action(self, action: Array) -> Array:
        scaled: Array = action * self.action_std
        return scaled + self.action_mean


def _mean_and_std(name: str, values: Array) -> tuple[Array, Array]:
    values = as_numbers(name, values)
    if values.ndim == 0 or values.size == 0:
        raise UsageError(f"{name} has no frames to take statistics of")
    # Flat, since frames that look like images would get statistics by channel.
    statistics = Dataset({name: values.reshape(len(values), -1)}).statistics(name)
    if not statistics.used.all():
        raise UsageError(f"a column of {name} has no finite value")
    dtype, shape = np.result_type(values.dtype, np.float32), values.shape[1:]
    mean, std = statistics.mean, statistics.std.clip(min=_SMALLEST_STD)
    return mean.astype(dtype).reshape(shape), std.astype(dtype).reshape(shape)


def _standardized(values: Array, mean: Array, std: Array) -> Array:
    centered: Array = values - mean
    return centered / std


def download_pusht(dataset_dir: Path) -> Path:
    """`fetch_pusht`, from the dataset's authors."""
    return fetch_pusht(dataset_dir)


def load_pusht_zarr(
    zarr_path: Path,
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]:
    """The states, the actions and the episodes' ends."""
    dataset = open(zarr_path)
    state, action = (dataset[name].astype(np.float32, copy=False) for name in ("state", "action"))
    return state, action, dataset.episode_ends


def build_valid_indices(episode_ends: Array, chunk_size: int) -> NDArray[np.int64]:
    """Each frame from which `chunk_size` frames stay inside one episode, ascending."""
    ends, chunk_size = checked_ends(episode_ends), whole_number("chunk_size", chunk_size, least=1)
    if np.diff(ends, prepend=0).max(initial=0) < chunk_size:
        return np.empty(0, np.int64)
    numbered = Dataset({"frame": np.arange(ends.max(), dtype=np.int64)}, ends)
    spans = Loader(numbered, windows={"frame": [0, chunk_size - 1]}, shuffle=False, batch_size=4096)
    return np.concatenate([batch["frame"][:, 0] for batch in spans])
