"""Times prediction from files to masks beside TorchXRayVision."""
