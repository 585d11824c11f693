"""Serves the page on which a person checks and corrects the results of `predict`."""
