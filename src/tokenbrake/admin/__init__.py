"""The admin port: health, metrics, the API and the console."""

from tokenbrake.admin.server import create_app

__all__ = ["create_app"]
