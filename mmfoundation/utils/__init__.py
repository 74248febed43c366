"""Small helpers that every other package builds on. Importing them loads no torch."""

from mmfoundation.utils.atomic import atomic_path, atomic_write
from mmfoundation.utils.checks import (
    is_list_of,
    is_method_overridden,
    is_seq_of,
    is_str,
    is_tuple_of,
    to_2tuple,
)
from mmfoundation.utils.deprecation import deprecated_api_warning
from mmfoundation.utils.env import collect_env
from mmfoundation.utils.imports import import_modules_from_strings, import_optional, lazy_exports
from mmfoundation.utils.logging import get_logger, print_log
from mmfoundation.utils.nested import nested_compare, nested_flatten
from mmfoundation.utils.path import StrPath, check_file_exist, is_filepath, mkdir_or_exist, scandir, symlink
from mmfoundation.utils.progressbar import (
    ProgressBar,
    track_iter_progress,
    track_parallel_progress,
    track_progress,
)
from mmfoundation.utils.seed import worker_init_fn
from mmfoundation.utils.sequences import concat_list, find_multiple, slice_list
from mmfoundation.utils.timer import Timer, TimerError, check_time
from mmfoundation.utils.version_utils import digit_version, get_git_hash

__all__ = [
    "ProgressBar",
    "StrPath",
    "Timer",
    "TimerError",
    "atomic_path",
    "atomic_write",
    "check_file_exist",
    "check_time",
    "collect_env",
    "concat_list",
    "deprecated_api_warning",
    "digit_version",
    "find_multiple",
    "get_git_hash",
    "get_logger",
    "import_modules_from_strings",
    "import_optional",
    "is_filepath",
    "is_list_of",
    "is_method_overridden",
    "is_seq_of",
    "is_str",
    "is_tuple_of",
    "lazy_exports",
    "mkdir_or_exist",
    "nested_compare",
    "nested_flatten",
    "print_log",
    "scandir",
    "slice_list",
    "symlink",
    "to_2tuple",
    "track_iter_progress",
    "track_parallel_progress",
    "track_progress",
    "worker_init_fn",
]

# mmcv keeps these in `utils`. Here they live in packages that depend on this one.
__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "mmfoundation.config": ["Config", "ConfigDict", "DictAction"],
        "mmfoundation.registry": ["Registry", "build_from_cfg"],
    },
)
