"""A live Slurm: its commands, its shape, and which changes to make to its jobs."""
