"""Installed packages that announce a scope through an entry point."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

__all__ = ["load_plugins", "plugin_scopes"]


def plugin_scopes() -> set[str]:
    """The scopes of all installed plugins, none of which is imported."""
    return _entry_points().names


def load_plugins(scopes: Iterable[str]) -> None:
    """Import the plugins that provide these scopes, if any do."""
    installed = _entry_points()
    for scope in scopes:
        for plugin in installed.select(name=scope):
            plugin.load()


def _entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points  # Slow to import, and needed only after a miss.

    return entry_points(group="mmfoundation.plugins")
