"""Synthetic chest radiographs with exact masks, projected from 3D shapes."""
