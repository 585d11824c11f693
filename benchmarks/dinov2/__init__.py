"""Times DINOv2's training step and prediction beside PyTorch."""
