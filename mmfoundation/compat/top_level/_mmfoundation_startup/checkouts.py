"""The folders that `mmfoundation install` was given. All the code in them gets the general repairs.

They are listed in a JSON file in site-packages: `{"version": 1, "checkouts": {FOLDER: ENTRY}}`. An entry has
`paths`, the folders that the checkout's own scripts import from before site-packages, and `importable`, which
puts the folder at the end of `sys.path` for any other program.
"""

import os
import sys

__all__ = ["FILE_NAME", "VERSION", "activate", "checkout_of", "listed", "read", "use"]

FILE_NAME = "mmfoundation-checkouts.json"
VERSION = 1

_SITES = ("site-packages", "dist-packages")
_roots: list[str] = []


def read(file: str) -> dict[str, dict]:
    """The entries of a list, by folder."""
    import json  # Most environments have no list.

    try:
        with open(file, "rb") as stream:
            listed = json.load(stream)
        version, entries = listed["version"], dict(listed["checkouts"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{file} is damaged ({error!r}); delete it and install the repos again") from None
    if version != VERSION:
        raise ValueError(f"{file} is in format {version}, but this release reads {VERSION}; upgrade it")
    return entries


def activate() -> None:
    """Read this environment's lists, and make their checkouts importable."""
    sites = [folder for folder in sys.path if folder.endswith(_SITES)]
    entries = {}
    for file in filter(os.path.isfile, (os.path.join(site, FILE_NAME) for site in sites)):
        try:
            entries.update(read(file))
        except (OSError, ValueError) as error:  # Python must still start.
            print(f"mmfoundation: {error}", file=sys.stderr)
    script = sys.argv[0] if sys.argv else ""
    use(entries, script if os.path.isfile(script) else os.curdir)


def use(entries: dict[str, dict], program: str) -> None:
    """Take on these checkouts, for a process whose script or working folder is `program`."""
    entries = {root: entry for root, entry in entries.items() if os.path.exists(root)}
    _roots[:] = sorted({*_roots, *entries}, key=len, reverse=True)
    if (own := checkout_of(program)) in entries:
        first_site = next((i for i, folder in enumerate(sys.path) if folder.endswith(_SITES)), len(sys.path))
        sys.path[first_site:first_site] = entries[own]["paths"]
    sys.path.extend(root for root, entry in entries.items() if entry["importable"] and root not in sys.path)


def listed() -> list[str]:
    """The folders that are in force, the innermost first."""
    return _roots


def checkout_of(path: str) -> str | None:
    """The listed folder that holds `path`. An environment inside a checkout is no part of it."""
    if not _roots:
        return None
    try:
        real = os.path.realpath(path)
    except OSError:  # The working folder has been deleted.
        return None
    root = next((root for root in _roots if _holds(root, real)), None)
    if root is None or any(site in real[len(root) :].split(os.sep) for site in _SITES):
        return None
    prefixes = {os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)}
    return None if any(_holds(root, prefix) and _holds(prefix, real) for prefix in prefixes) else root


def _holds(folder: str, path: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))
