"""Jobs that score a model, its checkpoints or a folder of masks."""
