"""Ingest of files and of scheduled sources."""
