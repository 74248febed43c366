"""Short forms for declaring where a repo takes the functions of `compat/shortcuts`."""

import re

from mmfoundation.compat.repairs.repair import Repair, rewrite, within, wrap

__all__ = ["swap", "wrapped"]

_HOME = "mmfoundation.compat.shortcuts"
_REASON = "there is a faster way"


def swap(old: str, new: str) -> Repair:
    """A `rewrite`. In `new`, `<module:name>` is a shortcut."""
    return rewrite(_REASON, old, re.sub(r"<(\w+:\w+)>", rf"{{{{{_HOME}.\1}}}}", new))


def wrapped(definition: str, shortcut: str, fingerprints: str = "") -> Repair:
    """Decorate a function with the shortcut "module:name". With fingerprints, only if it has one of them."""
    decorated = wrap(_REASON, definition, f"{_HOME}.{shortcut}")
    return within(definition, fingerprints, decorated) if fingerprints else decorated
