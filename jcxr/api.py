"""The functions that `import jcxr` offers."""
