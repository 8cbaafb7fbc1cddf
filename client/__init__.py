"""Talking to the service with the standard library alone."""
