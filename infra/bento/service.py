"""The entry point of the Bento. Champions are not packed into it: it reads them from the registry."""

from jobcast.serving.service import Jobcast

__all__ = ["Jobcast"]
