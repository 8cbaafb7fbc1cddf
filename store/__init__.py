"""Jobs, quarantine and forecasts in SQL."""
