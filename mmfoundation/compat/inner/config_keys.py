"""The keys that mean something to the loader of configs."""

__all__ = ["BASE_KEY", "DELETE_KEY", "DEPRECATION_KEY", "RESERVED_KEYS"]

BASE_KEY, DELETE_KEY, DEPRECATION_KEY = "_base_", "_delete_", "_deprecation_"
RESERVED_KEYS = ["filename", "text", "pretty_text"]
