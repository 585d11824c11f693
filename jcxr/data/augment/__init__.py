"""Augments training examples: parameters are drawn on the host, and applied on the device."""
