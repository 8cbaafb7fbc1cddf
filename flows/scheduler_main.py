"""The scheduler's process. Its flows live in another module, since Prefect must be able to import them by name."""

import asyncio

from jobcast.flows.schedule import Scheduler
from jobcast.home import Home

if __name__ == "__main__":
    asyncio.run(Scheduler(Home()).run())
