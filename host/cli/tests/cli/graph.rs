//! Draws subgraphs, time windows and masks.
