"""Segmenters and model files."""
