"""Names and signatures of widely copied hand-written loaders and stores.

A script that uses one of those needs only another import. `tensormill` exports all of these names.
"""
