"""jobcast learns what HPC jobs will really use, and forecasts start times and IO bursts."""

from jobcast import telemetry

telemetry.switch_off()
