"""Batches as PyTorch tensors."""

from .._drop_in.pusht_torch import PushtChunkDataset
from ._dataset import Dataset
from ._loader import Loader

__all__ = ["Dataset", "Loader", "PushtChunkDataset"]
