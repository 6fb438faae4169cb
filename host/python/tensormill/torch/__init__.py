"""Batches as PyTorch tensors."""

from .dataset import Dataset
from .loader import Loader
from .pusht import PushtChunkDataset

__all__ = ["Dataset", "Loader", "PushtChunkDataset"]
