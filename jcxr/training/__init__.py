"""The one trainer: losses, optimisers, the step, the loop and checkpoints."""
