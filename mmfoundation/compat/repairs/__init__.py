"""Repairs to the source of downstream repos. They are made in memory, as the code is imported or run.

A repair finds places on the syntax tree and edits the text there, so the rest of a file stays as it was.
`general/` has those for any repo, and `mmfoundation.compat.repos` each repo's own.
"""

from typing import TYPE_CHECKING

from mmfoundation.compat.repairs.hook import SWITCH, install, is_enabled
from mmfoundation.utils.imports import lazy_exports

if TYPE_CHECKING:
    from mmfoundation.compat.repairs.files import RepairedFile, installed_folders, misses, repaired_files

__all__ = ["SWITCH", "RepairedFile", "install", "installed_folders", "is_enabled", "misses", "repaired_files"]
__getattr__, __dir__ = lazy_exports(
    __name__, {".files": ["RepairedFile", "installed_folders", "misses", "repaired_files"]}
)
