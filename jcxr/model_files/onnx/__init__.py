"""Exports models as ONNX files."""
