"""Deletes what has grown old, in short transactions, and never changes a job."""
