"""Small repairs to the source of downstream repos, applied in memory as they are imported."""

from mmfoundation.compat.repairs.files import RepairedFile, installed_folders, repaired_files
from mmfoundation.compat.repairs.hook import SWITCH, install, is_enabled

__all__ = ["SWITCH", "RepairedFile", "install", "installed_folders", "is_enabled", "repaired_files"]
