"""Configs written in Python, YAML or JSON, which inherit from one another."""

from mmfoundation.config.arguments import DictAction
from mmfoundation.config.config import Config
from mmfoundation.config.config_dict import ConfigDict

__all__ = ["Config", "ConfigDict", "DictAction"]
