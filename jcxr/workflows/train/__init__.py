"""The job that trains a model in a run folder."""
