"""Tests that need a real Slurm. Each version has a file in `tests/pipeline/slurm/` that imports them."""
