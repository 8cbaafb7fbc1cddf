"""Warnings before the waste: when they are given, and how often they were right."""
