"""Reads and writes films, masks and tables, and guards the folders that commands write to."""
