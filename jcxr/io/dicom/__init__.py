"""DICOM: films in, and segmentations and measurement reports out."""
