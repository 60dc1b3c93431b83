"""People's rows as arrays, for the jobs that release data and train models."""
