"""Times X-RayNet's training step beside PyTorch."""
