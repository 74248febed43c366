"""Tell Python, as it starts, which code to have repaired. zz_mmfoundation.pth calls `install`.

`import mmcv` would be too late: by then Python has compiled the script, and often a part of the repo.

Every process in the environment pays for this package, so it imports next to nothing. It lies outside
`mmfoundation`, which is loaded only when a repo's code is; otherwise a process could never import another
copy of mmfoundation than the installed one, not even to build an upgrade.
"""

import sys

from _mmfoundation_startup import checkouts, modules, scripts

__all__ = ["install", "is_installed"]


def is_installed() -> bool:
    return scripts.claim in sys.path_hooks


def install() -> None:
    if is_installed():
        return
    checkouts.activate()
    modules.install_finder()
    sys.path_hooks.insert(0, scripts.claim)
