"""Trials on a site's own history: of forecasts, and of other schedules."""
