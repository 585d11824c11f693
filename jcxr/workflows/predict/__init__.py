"""The job that turns a batch of films into a results folder."""
