"""Finds the finished jobs that are most similar to a job, and describes each for the `precedent` model."""
