"""Text files with one record a line."""

import io
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from mmfoundation.fileio.file_client import FileClient
from mmfoundation.utils import StrPath

__all__ = ["dict_from_file", "list_from_file"]


def list_from_file(
    filename: StrPath,
    prefix: str = "",
    offset: int = 0,
    max_num: int = 0,
    encoding: str = "utf-8",
    file_client_args: Mapping[str, Any] | None = None,
) -> list[str]:
    """Read a file's lines, without their line endings.

    Args:
        filename: A path or a URL.
        prefix: Put before each line.
        offset: How many lines to skip.
        max_num: The most lines to return; 0 or less means all.
        encoding: The file's encoding.
        file_client_args: Arguments of `FileClient`.
    """
    if offset < 0:
        raise ValueError(f"offset must not be negative, got {offset}")
    text = FileClient.infer_client(file_client_args, filename).get_text(filename, encoding)
    lines = islice(io.StringIO(text, newline=None), offset, offset + max_num if max_num > 0 else None)
    return [prefix + line.removesuffix("\n") for line in lines]


def dict_from_file(
    filename: StrPath,
    key_type: Callable[[str], Any] = str,
    encoding: str = "utf-8",
    file_client_args: Mapping[str, Any] | None = None,
) -> dict[Any, str | list[str]]:
    """Read lines of `key value...`, skipping blank ones. Several values make a list."""
    records: dict[Any, str | list[str]] = {}
    for number, line in enumerate(list_from_file(filename, "", 0, 0, encoding, file_client_args), 1):
        if not line.strip():
            continue
        key, *values = line.split()
        if not values:
            raise ValueError(f"{filename}, line {number}: the key {key!r} has no value")
        try:
            records[key_type(key)] = values if len(values) > 1 else values[0]
        except ValueError as error:
            raise ValueError(f"{filename}, line {number}: {error}") from None
    return records
