"""Readers of what monitors measured: Colmet, Lustre and Darshan."""
