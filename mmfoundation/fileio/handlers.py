"""One handler for each file format."""

import json
import os
import pickle
from abc import ABC, abstractmethod
from typing import IO, Any

import yaml

from mmfoundation.fileio import yaml_dialect
from mmfoundation.utils import StrPath, atomic_write

__all__ = ["BaseFileHandler", "JsonHandler", "PickleHandler", "YamlHandler"]


class BaseFileHandler(ABC):
    """Reads and writes one format. `str_like` says whether its file objects hold text or bytes."""

    str_like = True

    @abstractmethod
    def load_from_fileobj(self, file: IO[Any], **kwargs: Any) -> Any: ...

    @abstractmethod
    def dump_to_fileobj(self, obj: Any, file: IO[Any], **kwargs: Any) -> None: ...

    @abstractmethod
    def dump_to_str(self, obj: Any, **kwargs: Any) -> Any: ...

    def load_from_path(self, filepath: StrPath, mode: str = "r", **kwargs: Any) -> Any:
        mode = self._mode(mode)
        with open(filepath, mode, encoding=None if "b" in mode else "utf-8-sig") as file:
            return self.load_from_fileobj(file, **kwargs)

    def dump_to_path(self, obj: Any, filepath: StrPath, mode: str = "w", **kwargs: Any) -> None:
        with atomic_write(filepath, self._mode(mode)) as file:
            self.dump_to_fileobj(obj, file, **kwargs)

    def _mode(self, mode: str) -> str:
        return mode if self.str_like or "b" in mode else mode + "b"


class JsonHandler(BaseFileHandler):
    """JSON. Arrays, tensors, sets and ranges are written as lists, and paths as strings."""

    def load_from_fileobj(self, file: IO[Any], **kwargs: Any) -> Any:
        content = file.read()
        try:
            return json.loads(
                content.removeprefix("\ufeff") if isinstance(content, str) else content, **kwargs
            )
        except RecursionError:
            raise ValueError("the JSON is nested deeper than Python's recursion limit") from None

    def dump_to_fileobj(self, obj: Any, file: IO[Any], **kwargs: Any) -> None:
        file.write(self.dump_to_str(obj, **kwargs))  # json.dump would not use the C encoder.

    def dump_to_str(self, obj: Any, **kwargs: Any) -> str:
        options = {"default": _to_json, **kwargs}
        try:
            return json.dumps(obj, **options)
        except TypeError:  # `default` is not asked about keys. Most data has no need of this slow pass.
            return json.dumps(_with_plain_keys(obj), **options)


class YamlHandler(BaseFileHandler):
    """YAML, limited to plain data and tuples: a tag that would build another object is an error."""

    def load_from_fileobj(self, file: IO[Any], **kwargs: Any) -> Any:
        content = file.read()
        yaml_dialect.check_depth(content)
        return yaml.load(content, **{"Loader": yaml_dialect.Loader, **kwargs})

    def dump_to_fileobj(self, obj: Any, file: IO[Any], **kwargs: Any) -> None:
        file.write(self.dump_to_str(obj, **kwargs))

    def dump_to_str(self, obj: Any, **kwargs: Any) -> str:
        kwargs.setdefault("Dumper", yaml_dialect.Dumper)
        return yaml.dump(obj, **kwargs)


class PickleHandler(BaseFileHandler):
    """Pickle. Loading one can run any code, so load only files that you trust."""

    str_like = False

    def load_from_fileobj(self, file: IO[Any], **kwargs: Any) -> Any:
        return pickle.load(file, **kwargs)

    def dump_to_fileobj(self, obj: Any, file: IO[Any], **kwargs: Any) -> None:
        pickle.dump(obj, file, **kwargs)

    def dump_to_str(self, obj: Any, **kwargs: Any) -> bytes:
        return pickle.dumps(obj, **kwargs)


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_with_plain_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {_plain_key(key): _with_plain_keys(item) for key, item in value.items()}


def _plain_key(key: Any) -> Any:
    return _to_json(key) if isinstance(key, os.PathLike) or getattr(key, "ndim", None) == 0 else key


def _to_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, set | frozenset | range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"JSON holds plain data only, got {type(value).__name__}")
