"""Benchmarks of jcxr. Run each from the repository's root: `python -m benchmarks.NAME`.

The `__init__.py` files import nothing, since a peer's Python has no jcxr.
"""
