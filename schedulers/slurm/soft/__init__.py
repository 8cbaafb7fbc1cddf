"""Soft limits in Slurm: the record of a request, the rules that it must pass, and the commands."""
