"""The steps, as plain functions that join the other folders."""
