"""Have a repo's script run from its repaired source.

Before Python runs `python FILE`, it asks `sys.path_hooks` whether FILE is something to import from, as a zip
archive is; if so, it runs the `__main__` in there. `runpy.run_path` asks too, and so do spawned workers.
For a script that needs a repair, `claim` says yes.
"""

import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from _mmfoundation_startup.checkouts import checkout_of

__all__ = ["claim"]


def claim(path: str) -> "_Script":
    if path.endswith(".py") and os.path.isfile(path) and _may_be_a_repos(path):
        from mmfoundation.compat.repairs.loading import script_code

        if code := script_code(path):
            return _Script(path, code, is_the_program=sys._getframe().f_back is None)
    raise ImportError("not a script that needs a repair", path=path)


def _may_be_a_repos(script: str) -> bool:
    """A quick first look. `mmfoundation.compat.repairs.reach` has the rule."""
    if checkout_of(script):
        return True
    folders = os.path.realpath(script).split(os.sep)[:-1]
    if any(folder.startswith("mm") and folder != "mmfoundation" for folder in folders):
        return True
    if "tools" not in folders:
        return False
    root = os.sep.join([*folders[: len(folders) - folders[::-1].index("tools") - 1], ""])
    try:
        with open(script, "rb") as file:
            words = [*file.read().decode("latin-1").split(), *os.listdir(root)]
    except OSError:  # Python will say what is wrong with it.
        return False
    return any(word.startswith("mm") and not word.startswith("mmfoundation") for word in words)


class _Script(SourceFileLoader):
    """The finder for the script's entry in `sys.path`, and the loader of its `__main__`."""

    def __init__(self, path: str, code: CodeType, is_the_program: bool) -> None:
        super().__init__("__main__", path)
        self._code, self._is_the_program = code, is_the_program

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        if fullname != "__main__":
            return None
        # Python has put the file itself first on the path, where a script expects its folder.
        sys.path.remove(self.path)
        sys.path_importer_cache.pop(self.path, None)
        if self._is_the_program and not getattr(sys.flags, "safe_path", sys.flags.isolated):
            sys.path.insert(0, os.path.dirname(os.path.realpath(self.path)))
        return ModuleSpec(fullname, self, origin=self.path)

    def get_code(self, fullname: str) -> CodeType:
        return self._code
