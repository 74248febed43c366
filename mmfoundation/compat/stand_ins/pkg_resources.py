"""The part of `pkg_resources`, which setuptools has dropped, that repos use: looking up what is installed."""

import importlib.metadata
import importlib.resources
from importlib.metadata import PackageNotFoundError as DistributionNotFound
from importlib.util import find_spec
from pathlib import Path

import packaging.version
from packaging.requirements import Requirement
from packaging.version import parse as parse_version

__all__ = [
    "Distribution",
    "DistributionNotFound",
    "get_distribution",
    "packaging",
    "parse_version",
    "resource_filename",
]


class Distribution:
    def __init__(self, name: str) -> None:
        self._found = importlib.metadata.distribution(name)
        self.project_name, self.version = self._found.name, self._found.version

    @property
    def parsed_version(self) -> packaging.version.Version:
        return parse_version(self.version)

    @property
    def location(self) -> str:
        """The folder that holds its packages, which for an editable install is not that of its metadata."""
        packages = self.get_metadata("top_level.txt").split()[:1]
        if packages and (spec := find_spec(packages[0])) and spec.origin and spec.submodule_search_locations:
            return str(Path(spec.origin).parents[1])
        return str(self._found.locate_file(""))

    def has_metadata(self, name: str) -> bool:
        return self._found.read_text(name) is not None

    def get_metadata(self, name: str) -> str:
        return self._found.read_text(name) or ""


def get_distribution(dist: str) -> Distribution:
    return Distribution(Requirement(dist).name)


def resource_filename(package_or_requirement: str, resource_name: str) -> str:
    return str(importlib.resources.files(package_or_requirement).joinpath(resource_name))
