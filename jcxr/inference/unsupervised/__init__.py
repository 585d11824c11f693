"""Lungs without labels: the method of Wan Ahmad et al. (2015), its baselines, and ours."""
