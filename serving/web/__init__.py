"""The web site: a module for each page."""
