"""Holds the array operations that are tuned for speed; no other package knows of platforms."""
