"""The job that combines models into one."""
