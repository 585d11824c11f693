"""Data augmentation. Its parameters are drawn on the host, and applied on the device."""
