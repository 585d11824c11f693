"""Jobs that make or check data set folders."""
