"""Many runs, one table: cross-validation, tests across sites, sweeps and robustness."""
