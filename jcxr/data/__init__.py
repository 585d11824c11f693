"""Reads data set folders, splits and augments them, and feeds them to training."""
