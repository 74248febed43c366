"""Small helpers that every other package builds on. Nothing here imports torch."""

from mmfoundation.utils.atomic import atomic_path, atomic_write
from mmfoundation.utils.checks import is_list_of, is_seq_of, is_str, is_tuple_of, to_2tuple
from mmfoundation.utils.deprecation import deprecated_api_warning
from mmfoundation.utils.imports import import_modules_from_strings, import_optional, lazy_exports
from mmfoundation.utils.logging import get_logger, print_log
from mmfoundation.utils.path import StrPath, check_file_exist, is_filepath, mkdir_or_exist

__all__ = [
    "StrPath",
    "atomic_path",
    "atomic_write",
    "check_file_exist",
    "deprecated_api_warning",
    "get_logger",
    "import_modules_from_strings",
    "import_optional",
    "is_filepath",
    "is_list_of",
    "is_seq_of",
    "is_str",
    "is_tuple_of",
    "lazy_exports",
    "mkdir_or_exist",
    "print_log",
    "to_2tuple",
]

# mmcv keeps these in `utils`. Here they live in packages that depend on this one.
__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "mmfoundation.config": ["Config", "ConfigDict", "DictAction"],
        "mmfoundation.registry": ["Registry", "build_from_cfg"],
    },
)
