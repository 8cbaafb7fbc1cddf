"""Evalix's SVM."""
