"""Measures the bundled model on sick patients' films, and on spoiled copies of sound ones."""
