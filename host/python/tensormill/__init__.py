"""From stored data to a model's batch, through sandboxed WebAssembly components."""

import importlib
from typing import TYPE_CHECKING

from . import kv as kv
from . import perf as perf
from ._native import VERSION, Plugin
from .checking import Finding, check, correct_statistics, export_statistics
from .dataset import Dataset, demo_dataset
from .dataset import open as open
from .errors import (
    ConflictError,
    DataError,
    DataWarning,
    Error,
    LimitError,
    OutOfMemoryError,
    PluginError,
    RefusedError,
    UsageError,
)
from .fields import Field, Statistics
from .graph import AtmosData, GraphData, recon_masked, ssl_mask
from .host import Host
from .loader import Loader, digest
from .options import Transform
from .pusht import Normalizer, build_valid_indices, download_pusht, fetch_pusht, load_pusht_zarr
from .recipe import FrozenRecipe, Recipe
from .user_rule import Ranking, UserRule, UserState
from .user_store import UserStore, UserTensorStore

__version__ = VERSION

# `from tensormill import *` must neither hide the built-in `open` nor need PyTorch.
__all__ = [
    "AtmosData",
    "ConflictError",
    "DataError",
    "DataWarning",
    "Dataset",
    "Error",
    "Field",
    "Finding",
    "FrozenRecipe",
    "GraphData",
    "Host",
    "LimitError",
    "Loader",
    "Normalizer",
    "OutOfMemoryError",
    "Plugin",
    "PluginError",
    "Ranking",
    "Recipe",
    "RefusedError",
    "Statistics",
    "Transform",
    "UsageError",
    "UserRule",
    "UserState",
    "UserStore",
    "UserTensorStore",
    "build_valid_indices",
    "check",
    "correct_statistics",
    "demo_dataset",
    "digest",
    "download_pusht",
    "export_statistics",
    "fetch_pusht",
    "load_pusht_zarr",
    "recon_masked",
    "ssl_mask",
]

if TYPE_CHECKING:
    from . import torch as torch
    from .torch import PushtChunkDataset as PushtChunkDataset
else:

    def __getattr__(name: str) -> object:
        if name not in ("torch", "PushtChunkDataset"):
            raise AttributeError(f"module 'tensormill' has no attribute {name!r}")
        module = importlib.import_module(".torch", __name__)
        return module if name == "torch" else module.PushtChunkDataset
