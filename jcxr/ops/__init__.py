"""Array operations that are tuned for speed. Only this package knows of platforms."""
