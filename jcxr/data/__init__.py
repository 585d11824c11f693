"""Data set folders, splits, augmentation and the input pipeline."""
