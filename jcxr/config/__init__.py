"""Configs: their defaults, their files and the flags that change them."""

from jcxr.config.defaults import defaults
from jcxr.config.files import load

__all__ = ["defaults", "load"]
