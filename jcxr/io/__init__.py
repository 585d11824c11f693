"""Films, masks and tables to and from files."""
