"""Loggers that speak once in a job of many processes."""

import logging
import os
import sys

from mmfoundation.utils._claims import open_unshared
from mmfoundation.utils.path import StrPath, mkdir_or_exist

__all__ = ["get_logger", "logger_initialized", "print_log"]

#: The names of the loggers that `get_logger` has set up, oldest first.
logger_initialized: dict[str, bool] = {}

# Downstream log parsers expect this layout.
_FORMATTER = logging.Formatter("%(asctime)s - %(name)s - %(levelname)s - %(message)s")


def get_logger(
    name: str, log_file: StrPath | None = None, log_level: int | str = logging.INFO, file_mode: str = "w"
) -> logging.Logger:
    """Return the logger `name`, writing to stderr and, on rank 0, to `log_file`.

    Only the first call for a name, or for a dotted parent of it, sets the logger up. Ranks other than 0
    report errors only. If another process is writing `log_file`, mode "w" takes `<name>_2.log` instead.
    """
    logger = logging.getLogger(name)
    if any(f"{name}.".startswith(f"{known}.") for known in logger_initialized):
        return logger

    is_main = _rank() == 0
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if is_main and log_file is not None:
        mkdir_or_exist(os.path.dirname(os.path.abspath(log_file)))
        handlers.append(_file_handler(log_file, file_mode))
    logger.setLevel(log_level if is_main else logging.ERROR)
    for handler in handlers:
        handler.setFormatter(_FORMATTER)
        logger.addHandler(handler)

    # Records also reach the root logger, whose console handler would print them a second time.
    is_ours = logging.Filter(name).filter
    for handler in logger.root.handlers:
        if type(handler) is logging.StreamHandler and logger is not logger.root:
            handler.addFilter(lambda record: not is_ours(record))
    logger_initialized[name] = True
    return logger


def print_log(msg: object, logger: logging.Logger | str | None = None, level: int = logging.INFO) -> None:
    """Send `msg` to a logger or to the logger of that name. None prints it, and "silent" drops it."""
    if logger is None:
        print(msg)
    elif not isinstance(logger, logging.Logger | str):
        raise TypeError(f"logger must be a Logger, a name, 'silent' or None, got {type(logger).__name__}")
    elif logger != "silent":
        (get_logger(logger) if isinstance(logger, str) else logger).log(level, msg)


def _file_handler(path: StrPath, mode: str) -> logging.FileHandler:
    if mode != "w":
        return logging.FileHandler(path, mode, encoding="utf-8")
    file = open_unshared(path)
    handler = logging.FileHandler(file.name, mode, encoding="utf-8", delay=True)
    handler.setStream(file)  # type: ignore[arg-type]
    return handler


def _rank() -> int:
    # No process group can exist before torch is imported, so there is no need to import it.
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank()
    return 0
