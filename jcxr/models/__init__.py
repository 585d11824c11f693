"""Holds the network architectures, one to a file, and the layers that they are built from."""
