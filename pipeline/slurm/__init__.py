"""Following a live Slurm."""
