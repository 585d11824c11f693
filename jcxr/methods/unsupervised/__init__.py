"""Finds lungs without labels: by oriented Gaussian derivatives, two baselines, or basins."""
