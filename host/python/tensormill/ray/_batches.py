"""A recipe's batches as a dataset of Ray Data."""

import functools
import math
import pickle
import uuid
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Unpack

import numpy as np
import ray

from .._arguments import PathLike, whole_number
from .._dataset import Dataset
from .._farm import for_one_core
from .._host import Host
from .._loader import Batch, Loader, Part
from .._native import Position
from .._options import Options
from .._recipe import Recipe
from ..errors import UsageError
from ._cluster import cores

# A task makes about this much, which is what Ray puts into a block.
_TASK_BYTES = 128 << 20


def read_batches(
    dataset: Dataset,
    recipe: Recipe | PathLike | None = None,
    *,
    epochs: int | Iterable[int],
    part: Part = "train",
    host: Host | None = None,
    **options: Unpack[Options],
) -> Any:
    """A `ray.data.Dataset` with a row for each sample of some epochs, in a loader's order.

    `epochs` is their count, or lists them. Ray replays a dataset, so go through it only once.
    """
    is_listed = isinstance(epochs, Iterable)
    listed = epochs if isinstance(epochs, Iterable) else range(whole_number("epochs", epochs))
    numbers, width = [whole_number("an epoch", it) for it in listed], cores()
    if not numbers:
        raise UsageError("epochs lists none" if is_listed else "epochs must be at least 1")
    host = for_one_core(Host() if host is None else host)
    loader = Loader(dataset, recipe, part=part, host=host, **options)
    # A sample's size is known without making one, but for text.
    sample = sum(4 * math.prod(field.shape) for field in loader.fields.values())
    fitting = _TASK_BYTES * len(loader) // max(sample * loader.samples, 1)
    count = max(min(fitting, len(loader) // width), 1)
    tasks = math.ceil(len(loader) / count)
    stored, call = ray.put(pickle.dumps(loader)), uuid.uuid4().hex

    def make(block: Batch) -> Iterator[Batch]:
        for task in block["id"].tolist():
            position = Position(numbers[task // tasks], task % tasks * count)
            yield from map(
                _as_columns, islice(_loader(stored, call)._native.iterate(position, 1), count)
            )

    total = tasks * len(numbers)
    batches = ray.data.range(total, override_num_blocks=total).map_batches(make, batch_size=None)
    batches.context.execution_options.preserve_order = True
    return batches


@functools.lru_cache(maxsize=2)
def _loader(stored: Any, _call: str) -> Loader:
    """A worker keeps its loaders, for training and for validation, from one task to the next."""
    loader: Loader = pickle.loads(ray.get(stored))
    return loader


def _as_columns(batch: Batch) -> Batch:
    return {
        name: np.array(it, object) if isinstance(it, list) else it for name, it in batch.items()
    }
