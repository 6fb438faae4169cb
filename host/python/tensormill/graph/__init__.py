"""Subgraphs, time windows and masks, from data of the shape [days, nodes, channels]."""

from .._drop_in.atmos import AtmosData, recon_masked, ssl_mask
from ._data import GraphData
from ._loader import GraphLoader

__all__ = ["AtmosData", "GraphData", "GraphLoader", "recon_masked", "ssl_mask"]
