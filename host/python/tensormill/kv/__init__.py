"""Ragged batches into a key-value store and back: in memory, in a file, or on Valkey.

Importing `tensormill.kv.transfer_queue` makes it a backend of TransferQueue.
"""

from .columns import Padded, Padding, Ragged
from .fetched import Fetched
from .meta import BatchMeta, CellMeta
from .store import Store, WaitTimeoutError

__all__ = [
    "BatchMeta",
    "CellMeta",
    "Fetched",
    "Padded",
    "Padding",
    "Ragged",
    "Store",
    "WaitTimeoutError",
]
