"""mmcv's helpers for tests. Despite their names they assert nothing: each returns a bool."""

import runpy
import shlex
import sys
from collections.abc import Iterable, Mapping
from typing import Any

__all__ = [
    "assert_attrs_equal",
    "assert_dict_contains_subset",
    "assert_dict_has_keys",
    "assert_is_norm_layer",
    "assert_keys_equal",
    "assert_params_all_zeros",
    "check_python_script",
]


def assert_dict_contains_subset(dict_obj: Mapping[Any, Any], expected_subset: Mapping[Any, Any]) -> bool:
    return all(key in dict_obj and _equal(dict_obj[key], value) for key, value in expected_subset.items())


def assert_attrs_equal(obj: object, expected_attrs: Mapping[str, Any]) -> bool:
    attrs = {name: getattr(obj, name) for name in expected_attrs if hasattr(obj, name)}
    return assert_dict_contains_subset(attrs, expected_attrs)


def assert_dict_has_keys(obj: Mapping[str, Any], expected_keys: Iterable[str]) -> bool:
    return all(key in obj for key in expected_keys)


def assert_keys_equal(result_keys: Iterable[str], target_keys: Iterable[str]) -> bool:
    return not set(result_keys).symmetric_difference(target_keys)


def assert_is_norm_layer(module: object) -> bool:
    from torch import nn

    return isinstance(module, nn.modules.batchnorm._NormBase | nn.GroupNorm | nn.LayerNorm)


def assert_params_all_zeros(module: Any) -> bool:
    """Whether the module's weight, and its bias if it has one, are within 1e-8 of zero."""
    parameters = [module.weight, getattr(module, "bias", None)]
    return all((each.abs() <= 1e-8).all() for each in parameters if each is not None)


def check_python_script(cmd: str) -> None:
    """Run "script.py args" or "python script.py args" in this process, as `__main__`."""
    words = shlex.split(cmd)
    own_argv, sys.argv = sys.argv, words[1:] if words[0] == "python" else words
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        sys.argv = own_argv


def _equal(left: Any, right: Any) -> bool:
    same = left == right
    return bool(same.all() if hasattr(same, "all") else same)  # Arrays and tensors compare by element.
