"""Configs written in Python, YAML or JSON, which inherit from one another."""

from .arguments import DictAction
from .config import Config
from .config_dict import ConfigDict

__all__ = ["Config", "ConfigDict", "DictAction"]
