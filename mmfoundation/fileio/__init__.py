"""Reading and writing JSON, YAML, pickle and text files, on disk or elsewhere."""

from mmfoundation.fileio.backends import BaseStorageBackend, HardDiskBackend, HTTPBackend
from mmfoundation.fileio.file_client import FileClient
from mmfoundation.fileio.fsspec_backend import FsspecBackend
from mmfoundation.fileio.handlers import BaseFileHandler, JsonHandler, PickleHandler, YamlHandler
from mmfoundation.fileio.io import dump, load, register_handler
from mmfoundation.fileio.lmdb_backend import LmdbBackend
from mmfoundation.fileio.parse import dict_from_file, list_from_file

__all__ = [
    "BaseFileHandler",
    "BaseStorageBackend",
    "FileClient",
    "FsspecBackend",
    "HTTPBackend",
    "HardDiskBackend",
    "JsonHandler",
    "LmdbBackend",
    "PickleHandler",
    "YamlHandler",
    "dict_from_file",
    "dump",
    "list_from_file",
    "load",
    "register_handler",
]
