"""Whole jobs: train, evaluate, score, predict, check and export."""
