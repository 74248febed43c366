"""Changing a config from the command line."""

import re
from argparse import Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

from mmfoundation.config.loader import MAX_DEPTH

__all__ = ["DictAction", "add_arguments"]

_QUOTED = r"""'[^']*'|"[^"]*\""""
# Quotes count only around a whole item, so that the apostrophe in `it's` is text.
_TOKEN = re.compile(rf"(?:^|(?<=[,(\[]))\s*(?:{_QUOTED})(?=\s*(?:$|[,)\]]))|.", re.DOTALL)
_INT = re.compile(r"[-+]?(0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|nan)", re.IGNORECASE)
_CLOSERS = {"[": "]", "(": ")"}


class DictAction(Action):
    """An argparse action that collects `KEY=VALUE` arguments into a dict for `Config.merge_from_dict`.

    A value is a number, true or false, None, a list (`a,b` or `[a,b]`), a tuple (`(a,b)`), or else text.
    Quotes that reach the parser make it text.
    """

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        earlier = getattr(namespace, self.dest, None)
        options = {} if earlier is self.default else dict(earlier or {})
        for argument in [values] if isinstance(values, str) else values:
            key, equals, text = argument.partition("=")
            if not key.strip() or not equals:
                raise ArgumentError(self, f"expected KEY=VALUE, got {argument!r}")
            try:
                options[key.strip()] = _parse_value(text)
            except ValueError as error:
                raise ArgumentError(self, f"{error} in {argument!r}; quote the value if it is text") from None
        setattr(namespace, self.dest, options)


def add_arguments(parser: ArgumentParser, values: Mapping[Any, Any], prefix: str = "--") -> None:
    """Add an option such as `--model.depth` for each setting."""
    for key, value in values.items():
        if isinstance(value, dict):
            add_arguments(parser, value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            parser.add_argument(f"{prefix}{key}", type=_parse_value, nargs="+")
        else:
            parser.add_argument(f"{prefix}{key}", type=str if isinstance(value, str) else _parse_value)


def _parse_value(text: str) -> Any:
    text = text.strip()
    if re.fullmatch(_QUOTED, text):
        return text[1:-1]
    if len(items := _split(text)) > 1:
        return _parse_items(items)
    if _is_bracketed(text):
        values = _parse_items(_split(text[1:-1]))
        return tuple(values) if text[0] == "(" else values
    if _INT.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return None if text == "None" else {"true": True, "false": False}.get(text.lower(), text)


def _parse_items(items: list[str]) -> list[Any]:
    return [_parse_value(item) for item in (items if items[-1].strip() else items[:-1])]


def _scan(text: str) -> list[tuple[str, int]]:
    """Each token, with how many brackets are open after it."""
    expected: list[str] = []
    tokens = []
    for token in _TOKEN.findall(text):
        if token in _CLOSERS:
            expected.append(_CLOSERS[token])
        elif token in _CLOSERS.values() and (not expected or expected.pop() != token):
            raise ValueError(f"unmatched {token!r}")
        if len(expected) > MAX_DEPTH:
            raise ValueError(f"more than {MAX_DEPTH} levels of brackets")
        tokens.append((token, len(expected)))
    if expected:
        raise ValueError(f"missing {expected[-1]!r}")
    return tokens


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items = [""]
    for token, depth in _scan(text):
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return items


def _is_bracketed(text: str) -> bool:
    """Whether one pair of brackets encloses all of `text`, unlike in `[a]/b[c]`."""
    return text[:1] in _CLOSERS and all(depth for _, depth in _scan(text)[:-1])
