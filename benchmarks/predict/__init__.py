"""Times prediction from files to masks beside its peers."""
