"""Layers, and one file for each network."""
