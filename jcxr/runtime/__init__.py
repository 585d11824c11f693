"""Manages the process itself: its threads, devices and allocator, and its peers in a cluster."""
