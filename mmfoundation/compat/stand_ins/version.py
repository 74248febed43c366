"""For a checkout that lacks its `version.py`, which setup.py used to write and git to ignore."""

__all__ = ["__version__", "short_version", "version_info"]

__version__ = short_version = "0.0.0"
version_info = (0, 0, 0)
