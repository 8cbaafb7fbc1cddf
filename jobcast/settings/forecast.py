"""How a site's queue is forecast."""

from jobcast.settings.base import Section


class ForecastSettings(Section):
    pass
