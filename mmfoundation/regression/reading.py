"""Read a log or a baseline, whichever it is."""

import io
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from mmfoundation.regression.figures import ALLOCATED, MEMORY, PEAK, RULES, Figures, Series, check_version
from mmfoundation.regression.logs import read_json_log, read_text_log
from mmfoundation.utils import StrPath

__all__ = ["BASELINE_VERSION", "Source", "read_baseline", "read_figures"]

BASELINE_VERSION = 1
_MAX_BYTES = 1 << 30
_KEYS = {rule.key for rule in RULES.values()}

#: A file, or a dict like a baseline.
Source = StrPath | Mapping[str, Any]


def read_figures(source: Source) -> Figures:
    """The figures of a log or a baseline. A fault in a file raises ValueError with its name."""
    if isinstance(source, Mapping):
        return _from_document(source)
    try:
        text = _read_text(source)
        if not (re.match(r'\s*\{\s*["}]', text) or os.fspath(source).lower().endswith(".json")):
            figures = read_text_log(text.splitlines())
        elif (document := _as_document(text)) is not None:
            return _from_document(document)
        else:
            figures = read_json_log(io.StringIO(text, newline=None))
        if not figures.series:
            raise ValueError("it logs no training step; was the run shorter than the logger's interval?")
        return figures
    except json.JSONDecodeError as error:
        raise ValueError(f"{source}: it is not valid JSON: {error}") from None
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    except RecursionError:
        raise ValueError(f"{source}: the JSON is nested deeper than Python's recursion limit") from None


def read_baseline(path: StrPath) -> Figures | None:
    """Like `read_figures`, but None for a file that is no baseline, such as a log."""
    try:
        document = _as_document(_read_text(path))
    except (ValueError, RecursionError):
        return None
    if document is None:
        return None
    figures = read_figures(path)
    return figures if figures.series or figures.margins or not figures.unknown_keys else None


def _read_text(path: StrPath) -> str:
    with open(path, "rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ValueError("it is larger than 1 GiB")
    text = content.decode(json.detect_encoding(content), errors="replace")
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _as_document(text: str) -> dict[str, Any] | None:
    """The one object of a baseline, or None for the lines of a JSON log."""
    text = text.strip()
    first, end = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode(text)
    if not isinstance(first, dict):
        raise ValueError(f"expected a JSON object of figures by name, got a {type(first).__name__}")
    is_log = end < len(text) or "mode" in first or "log_version" in first
    return None if is_log else first


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is given twice")
        found[key] = value
    return found


def _spelt_alike(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """`mapping` with keys such as "Grad_Norm" and "loss" as the rules spell them."""
    keys = (" ".join(str(key).lower().replace("_", " ").split()) for key in mapping)
    keys = (f"lm {key}" if key in ("loss", "loss margin") else key for key in keys)
    return _without_repeats(list(zip(keys, mapping.values(), strict=True)))


def _from_document(document: Mapping[str, Any]) -> Figures:
    figures = Figures()
    entries = _spelt_alike(document)
    check_version("baseline", entries.pop("baseline version", 1), BASELINE_VERSION)
    for key, value in entries.items():
        if key == MEMORY:
            _add_memory(figures, _as_list(key, value))
        elif key in _KEYS:
            figures.series[key] = Series()
            for step, item in enumerate(_as_list(key, value), 1):
                figures.add(key, item, f"step {step}")
        elif (owner := key.removesuffix(" margin")) in _KEYS:
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise ValueError(f"{key} must be a fraction such as 0.05, got {value!r:.60}")
            figures.margins[owner] = value
        else:
            figures.unknown_keys.append(key)
    return figures


def _as_list(key: str, value: Any) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise ValueError(f"{key} must be a list, got {value!r:.60}")
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _add_memory(figures: Figures, entries: list[Any]) -> None:
    if not entries:
        figures.series.update({ALLOCATED: Series(), PEAK: Series()})
    for number, entry in enumerate(entries, 1):
        sizes = _spelt_alike(entry) if isinstance(entry, Mapping) else {}
        if not (names := [name for name in (ALLOCATED, PEAK) if name in sizes]):
            raise ValueError(
                f"entry {number} of {MEMORY} must hold {ALLOCATED!r} or {PEAK!r}, got {entry!r:.60}"
            )
        for name in names:
            figures.add(
                name, sizes[name], f"entry {number}", f"rank {sizes['rank']}" if "rank" in sizes else ""
            )
