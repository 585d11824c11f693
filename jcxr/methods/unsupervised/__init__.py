"""Lungs without labels: the method of oriented Gaussian derivatives, its baselines, and ours."""
