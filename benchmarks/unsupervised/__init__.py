"""Scores and times the methods that need no labels."""
