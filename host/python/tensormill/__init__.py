"""From stored data to a model's batch, through sandboxed WebAssembly components."""

import importlib
from typing import TYPE_CHECKING

from . import _decoders, _native
from . import kv as kv
from . import perf as perf
from ._checking import Finding, check, correct_statistics, export_statistics
from ._dataset import Dataset, demo_dataset, fetch_pusht
from ._dataset import open as open
from ._drop_in.pusht import Normalizer, build_valid_indices, download_pusht, load_pusht_zarr
from ._drop_in.users import UserTensorStore
from ._fields import Field, Statistics
from ._host import Host
from ._loader import Decoding, Loader, digest
from ._mix import Mix, Source
from ._native import Plugin
from ._options import Options, Transform
from ._recipe import FrozenRecipe, Recipe
from ._step import Step
from ._user_rule import Ranking, UserRule, UserState
from ._user_store import UserStore
from ._viewer import Viewer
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
from .graph import AtmosData, GraphData, GraphLoader, recon_masked, ssl_mask

__version__ = _native.VERSION
_decoders.announce_folders()

# `from tensormill import *` must neither hide the built-in `open` nor need PyTorch.
__all__ = [
    "AtmosData",
    "ConflictError",
    "DataError",
    "DataWarning",
    "Dataset",
    "Decoding",
    "Error",
    "Field",
    "Finding",
    "FrozenRecipe",
    "GraphData",
    "GraphLoader",
    "Host",
    "LimitError",
    "Loader",
    "Mix",
    "Normalizer",
    "Options",
    "OutOfMemoryError",
    "Plugin",
    "PluginError",
    "Ranking",
    "Recipe",
    "RefusedError",
    "Source",
    "Statistics",
    "Step",
    "Transform",
    "UsageError",
    "UserRule",
    "UserState",
    "UserStore",
    "UserTensorStore",
    "Viewer",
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
    from . import ray as ray
    from . import torch as torch
    from .torch import PushtChunkDataset as PushtChunkDataset
else:

    def __getattr__(name: str) -> object:
        if name == "ray":
            return importlib.import_module(".ray", __name__)
        if name not in ("torch", "PushtChunkDataset"):
            raise AttributeError(f"module 'tensormill' has no attribute {name!r}")
        module = importlib.import_module(".torch", __name__)
        return module if name == "torch" else module.PushtChunkDataset
