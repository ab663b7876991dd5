"""A sweep in shards: running them under Slurm, and joining them into one run."""
