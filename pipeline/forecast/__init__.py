"""Making, scoring and announcing a site's forecast."""
