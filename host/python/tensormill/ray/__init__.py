"""Batches for Ray Data and Ray Train, and jobs across a Ray cluster with the bits of one process."""

from ._batches import read_batches
from ._jobs import check, convert, freeze, statistics

__all__ = ["check", "convert", "freeze", "read_batches", "statistics"]
