"""Ragged batches into a key-value store and back: in memory, in a file, or on Valkey.

Importing `tensormill.kv.transfer_queue` makes it a backend of TransferQueue.
"""

from ._claim import Claim, ClaimLostError
from ._columns import Padded, Padding, Ragged
from ._fetched import Fetched
from ._meta import BatchMeta, CellMeta
from ._store import Store, WaitTimeoutError

__all__ = [
    "BatchMeta",
    "CellMeta",
    "Claim",
    "ClaimLostError",
    "Fetched",
    "Padded",
    "Padding",
    "Ragged",
    "Store",
    "WaitTimeoutError",
]
