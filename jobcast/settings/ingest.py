"""How a site's logs are read."""

from jobcast.settings.base import Section


class IngestSettings(Section):
    pass
