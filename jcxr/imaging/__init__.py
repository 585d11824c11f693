"""Pure array functions, and the names of structures."""
