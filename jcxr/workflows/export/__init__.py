"""The job that writes a model as one file."""
