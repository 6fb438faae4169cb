"""Subgraphs, time windows and masks, from data of the shape [days, nodes, channels]."""

from ._data import AtmosData, GraphData
from ._masking import recon_masked, ssl_mask

__all__ = ["AtmosData", "GraphData", "recon_masked", "ssl_mask"]
