"""`rig.http`."""

from dagrig.services.http.service import Http

__all__ = ["Http"]
