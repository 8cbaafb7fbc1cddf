"""PRIONN's networks."""
