"""`load` and `dump`, which choose a handler by a file's suffix."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit

from mmfoundation.fileio.file_client import FileClient
from mmfoundation.fileio.handlers import BaseFileHandler, JsonHandler, PickleHandler, YamlHandler
from mmfoundation.utils import StrPath, is_seq_of
from mmfoundation.utils.errors import add_note

__all__ = ["dump", "file_handlers", "load", "register_handler"]

_Handler = TypeVar("_Handler", bound=type[BaseFileHandler])

file_handlers: dict[str, BaseFileHandler] = {
    "json": JsonHandler(),
    **dict.fromkeys(["yaml", "yml"], YamlHandler()),
    **dict.fromkeys(["pickle", "pkl"], PickleHandler()),
}


def load(
    file: StrPath | IO[Any],
    file_format: str | None = None,
    file_client_args: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """Read a JSON, YAML or pickle file. A pickle can run any code, so load only those you trust.

    Args:
        file: A path, a URL or an open file.
        file_format: A registered format. Defaults to the file's suffix, in any letter case.
        file_client_args: Arguments of `FileClient`. By default the URL's scheme chooses the backend.
        **kwargs: Passed to the format's parser.
    """
    handler = _choose_handler(file, file_format)
    if not isinstance(file, str | os.PathLike):
        if not hasattr(file, "read"):
            raise TypeError(f"file must be a path or an open file, got {type(file).__name__}")
        return handler.load_from_fileobj(file, **kwargs)
    path = os.fspath(file)
    client = FileClient.infer_client(file_client_args, path)
    content = io.StringIO(client.get_text(path)) if handler.str_like else io.BytesIO(client.get(path))
    try:
        return handler.load_from_fileobj(content, **kwargs)
    except Exception as error:
        add_note(error, f"while reading {path}")
        raise


def dump(
    obj: Any,
    file: StrPath | IO[Any] | None = None,
    file_format: str | None = None,
    file_client_args: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """Write `obj` as JSON, YAML or pickle. A failure leaves an existing file as it was.

    The arguments are those of `load`. Without `file`, the text (or a pickle's bytes) is returned.
    """
    handler = _choose_handler(file, file_format)
    if file is None:
        return handler.dump_to_str(obj, **kwargs)
    if not isinstance(file, str | os.PathLike):
        if not hasattr(file, "write"):
            raise TypeError(f"file must be a path or an open file, got {type(file).__name__}")
        return handler.dump_to_fileobj(obj, file, **kwargs)
    path = os.fspath(file)
    client = FileClient.infer_client(file_client_args, path)
    content: Any = io.StringIO() if handler.str_like else io.BytesIO()
    handler.dump_to_fileobj(obj, content, **kwargs)
    return (client.put_text if handler.str_like else client.put)(content.getvalue(), path)


def register_handler(file_formats: str | Sequence[str], **kwargs: Any) -> Callable[[_Handler], _Handler]:
    """A class decorator that makes `cls(**kwargs)` the handler of these formats (suffixes)."""
    if not is_seq_of(file_formats, str):
        raise TypeError(f"file_formats must be a str or a sequence of str, got {file_formats!r}")

    def register(cls: _Handler) -> _Handler:
        if not (isinstance(cls, type) and issubclass(cls, BaseFileHandler)):
            raise TypeError(f"a handler is a subclass of BaseFileHandler, got {cls!r}")
        names = [file_formats] if isinstance(file_formats, str) else file_formats
        file_handlers.update(dict.fromkeys(map(_normalize, names), cls(**kwargs)))
        return cls

    return register


def _normalize(file_format: str) -> str:
    return file_format.rpartition(".")[2].lower()


def _choose_handler(file: object, file_format: str | None) -> BaseFileHandler:
    if file_format is None:
        name = os.fspath(file) if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
        if not isinstance(name, str):
            raise ValueError("file_format is needed when there is no file name to take it from")
        file_format = urlsplit(name).path if name.lower().startswith(("http://", "https://")) else name
    if (handler := file_handlers.get(_normalize(file_format))) is None:
        raise TypeError(f"no handler for {file_format!r}: the formats are {', '.join(sorted(file_handlers))}")
    return handler
