"""Tensormill as a storage backend of TransferQueue. Importing this module registers it.

```yaml
backend:
  storage_backend: Tensormill
  Tensormill:
    store: redis://HOST:6379
```
"""

import asyncio
import atexit
import contextlib
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict
from transfer_queue.storage.bootstrap import StorageBootstrapProvider
from transfer_queue.storage.clients.base import StorageClientFactory, StorageKVClient
from transfer_queue.storage.managers.base import KVStorageManager, StorageManagerFactory

from ..errors import Error, UsageError
from . import _nested, _torch
from ._store import Store

NAME = "Tensormill"


class SharedStore:
    """Stands for the store in the configuration that TransferQueue logs and sends to its workers.

    It keeps a password out of the log, and unpickling it makes a worker import this module.
    """

    def __init__(self, store: Store) -> None:
        self._name, self._reopen = repr(store), store._reopener()

    def open(self) -> Store:
        """Only those who move data connect, and the controller never does."""
        return self._reopen()

    def __repr__(self) -> str:
        return self._name


def bootstrap(conf: Any) -> Store:
    """Without a `partition`, a run gets one of its own, which is cleared when its driver exits."""
    settings = conf.backend.get(NAME) or {}
    store = _open(settings)
    if settings.get("partition") is None:
        store = store.in_partition(f"transfer-queue-{uuid.uuid4().hex}")
        atexit.register(_clear_at_exit, store, os.getpid())
    settings["store"], settings["partition"] = SharedStore(store), store.partition
    return store


def _open(settings: Mapping[str, Any]) -> Store:
    location = settings.get("store")
    if isinstance(location, SharedStore):
        return location.open()
    if unknown := set(settings) - {"store", "partition", "client_name"}:
        raise UsageError(f"backend.{NAME} takes store and partition, not {min(unknown)!r}")
    if location is None:
        raise UsageError(f"backend.{NAME}.store must be a redis:// URL, or a file on one machine")
    return Store(location, settings.get("partition") or "default")


def _clear_at_exit(store: Store, owner: int) -> None:
    # A fork inherits this handler, and a server may well be gone by now.
    if os.getpid() == owner:
        with contextlib.suppress(Error):
            store.clear()


class Client(StorageKVClient):  # type: ignore[misc]
    """TransferQueue lets a field change its dtype and shape, so every field's type here is `any`."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.store = _open(config)

    def put(self, keys: list[str], values: list[Any]) -> None:
        cells = {key: _unwrapped(value) for key, value in zip(keys, values, strict=True)}
        for indexes, fields in _batches(cells).items():
            batch = {field: [cells[f"{index}@{field}"] for index in indexes] for field in fields}
            self.store.put(indexes, batch, schema=dict.fromkeys(fields, "any"))

    def get(
        self,
        keys: list[str],
        shapes: object = None,
        dtypes: object = None,
        custom_backend_meta: object = None,
    ) -> list[Any]:
        cells: dict[str, Any] = {}
        for indexes, fields in _batches(keys).items():
            for field, column in self.store.get(indexes, fields, to="torch").items():
                cells.update(zip((f"{index}@{field}" for index in indexes), column, strict=True))
        return [cells[key] for key in keys]

    def clear(self, keys: list[str], custom_backend_meta: object = None) -> None:
        for indexes, fields in _batches(keys).items():
            self.store.clear(indexes, fields)


class Manager(KVStorageManager):  # type: ignore[misc]
    """Merges by TransferQueue's rule, in which the cells at hand decide and no schema does."""

    def __init__(
        self, controller_info: object, config: Mapping[str, Any], zmq_context: object = None
    ) -> None:
        super().__init__(controller_info, {**config, "client_name": NAME}, zmq_context)

    async def get_data(self, metadata: Any) -> TensorDict:
        if not metadata.field_names or not metadata.global_indexes:
            return TensorDict({}, batch_size=len(metadata))
        return await asyncio.to_thread(self._get, metadata)

    def _get(self, metadata: Any) -> TensorDict:
        fetched = self.storage_client.store.fetch(metadata.global_indexes, metadata.field_names)
        columns = _torch.batch(fetched._native.merge_as_found())
        # What makes neither scalars nor a jagged tensor is left to TransferQueue's own fallbacks.
        rest = [name for name, column in columns.items() if not isinstance(column, torch.Tensor)]
        if rest:
            cells = [cell for name in rest for cell in columns[name]]
            merged = self._merge_tensors_to_tensordict(metadata.select_fields(rest), cells)
            columns.update(merged.items())
        return TensorDict(columns, batch_size=len(metadata))


def _unwrapped(value: object) -> object:
    """A NumPy array is marked, since it would otherwise come back as a tensor."""
    if isinstance(value, NonTensorData):
        value = value.data
    elif isinstance(value, NonTensorStack):
        value = value.tolist()
    return _nested.Kept(value) if isinstance(value, np.ndarray | np.generic) else value


def _batches(keys: Iterable[str]) -> dict[tuple[int, ...], list[str]]:
    """The fields that each list of samples has. TransferQueue's own keys make one such batch."""
    samples: dict[str, list[int]] = {}
    for key in keys:
        index, _, field = key.partition("@")
        if not (index.isdecimal() and field):
            raise UsageError(f"a key is written <index>@<field>, not {key!r}")
        samples.setdefault(field, []).append(int(index))
    batches: dict[tuple[int, ...], list[str]] = {}
    for field, indexes in samples.items():
        batches.setdefault(tuple(indexes), []).append(field)
    return batches


StorageBootstrapProvider.register_provider(NAME)(bootstrap)
StorageClientFactory.register(NAME)(Client)
StorageManagerFactory.register(NAME)(Manager)
