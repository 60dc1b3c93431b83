"""Models that are safe to hand out. Only `jobs` and `federated` reach the pipeline, so a worker can load one."""
