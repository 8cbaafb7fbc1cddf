"""Talking to a live scheduler: its commands, and opt-in changes to jobs."""
