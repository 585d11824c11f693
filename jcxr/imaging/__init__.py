"""Provides pure array functions for films and masks, and the names of structures."""
