"""Safe YAML, plus tuples and the floats of YAML 1.2."""

import os
import re
from typing import Any

import yaml

__all__ = ["MAX_DEPTH", "MAX_MERGED", "Dumper", "Loader", "check_depth"]

MAX_DEPTH = 200
MAX_MERGED = 1_000_000

_TUPLE = "tag:yaml.org,2002:python/tuple"
# YAML 1.1 wants a dot and a signed exponent, so it reads a learning rate of 1e-4 as text.
_EXPONENT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][-+]?[0-9]+$")

_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SafeDumper: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class Loader(_SafeLoader):
    """Builds plain data only."""

    _is_merging = False
    _merged = 0

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Resolve `<<` keys, within a limit: each copies entries, so a few lines can ask for billions.

        PyYAML calls this for a mapping, and from there for each mapping that is merged into it.
        """
        is_source, self._is_merging = self._is_merging, True
        super().flatten_mapping(node)
        self._is_merging = is_source
        if is_source:
            self._merged += len(node.value)
            if self._merged > MAX_MERGED:
                raise ValueError(f"the YAML's merge keys copy more than {MAX_MERGED:,} values")

    def construct_tuple(self, node: yaml.Node) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node))


class Dumper(_SafeDumper):
    """Writes only what `Loader` reads."""

    def represent_tuple(self, value: tuple[Any, ...]) -> yaml.Node:
        return self.represent_sequence(_TUPLE, list(value))

    def represent_other(self, value: Any) -> yaml.Node:
        if isinstance(value, os.PathLike):
            return self.represent_data(os.fspath(value))
        if isinstance(value, dict):
            return self.represent_dict(value)
        if isinstance(value, tuple):
            return self.represent_tuple(value)
        if isinstance(value, list | range):
            return self.represent_list(list(value))
        if hasattr(value, "tolist"):  # Arrays, tensors and their scalars.
            return self.represent_data(value.tolist())
        raise TypeError(f"YAML holds plain data only, got {type(value).__name__}")


Loader.add_constructor(_TUPLE, Loader.construct_tuple)
Dumper.add_representer(tuple, Dumper.represent_tuple)
Dumper.add_multi_representer(object, Dumper.represent_other)
# The dumper must know the rule too, so that it quotes the string "1e-4".
for _side in (Loader, Dumper):
    _side.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))


def check_depth(text: str | bytes) -> None:
    """Refuse nesting past `MAX_DEPTH`: the C loader recurses, and could overflow the stack."""
    depth = 0
    for event in yaml.parse(text, Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ValueError(f"the YAML is nested more than {MAX_DEPTH} levels deep")
