"""Readers of schedulers' logs and queue listings, and of the job table itself."""
