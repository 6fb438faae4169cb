"""Batches as PyTorch tensors."""

from ._dataset import Dataset
from ._loader import Loader
from ._pusht import PushtChunkDataset

__all__ = ["Dataset", "Loader", "PushtChunkDataset"]
