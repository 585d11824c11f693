"""Trains any network: losses, optimisers, the step, the loop and checkpoints."""
