"""Times every command and Python call."""
