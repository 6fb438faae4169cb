"""Subgraphs, time windows and masks, from data of the shape [days, nodes, channels]."""

from .data import AtmosData, GraphData
from .masking import recon_masked, ssl_mask

__all__ = ["AtmosData", "GraphData", "recon_masked", "ssl_mask"]
