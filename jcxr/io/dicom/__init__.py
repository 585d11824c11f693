"""Reads DICOM films and segmentations, and writes segmentations and measurement reports."""
