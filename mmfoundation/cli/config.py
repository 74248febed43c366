"""`mmfoundation config`."""

import traceback
from typing import Any

from mmfoundation.config import Config

__all__ = ["run"]


def run(file: str, cfg_options: dict[str, Any] | None) -> int:
    try:
        config = Config.fromfile(file, import_custom_modules=False)
        config.merge_from_dict(cfg_options or {})
        print(config.pretty_text)
    except Exception as error:  # A .py config can raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"{frame.filename}, line {frame.lineno}: " for frame in frames if frame.name == "<module>"]
        raise ValueError(f"{lines[-1] if lines else ''}{type(error).__name__}: {error}") from error
    return 0
