"""Readers of what sacct, squeue and scontrol print."""
