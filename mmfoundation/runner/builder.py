"""Build a runner from a config."""

from collections.abc import Mapping
from typing import Any

from mmfoundation.registry import Registry

__all__ = ["RUNNERS", "RUNNER_BUILDERS", "DefaultRunnerConstructor", "build_runner"]

RUNNERS = Registry("runner")
RUNNER_BUILDERS = Registry("runner builder")


@RUNNER_BUILDERS.register_module()
class DefaultRunnerConstructor:
    """Builds the runner when it is called. Register another such class to adjust runners as they are made."""

    def __init__(self, runner_cfg: Mapping[str, Any], default_args: dict[str, Any] | None = None) -> None:
        self.runner_cfg = runner_cfg
        self.default_args = default_args

    def __call__(self) -> Any:
        return RUNNERS.build(self.runner_cfg, default_args=self.default_args)


def build_runner(cfg: Mapping[str, Any], default_args: dict[str, Any] | None = None) -> Any:
    """Build the runner of `cfg`, whose key `constructor` may name an entry of `RUNNER_BUILDERS`."""
    runner_cfg = dict(cfg)
    constructor = runner_cfg.pop("constructor", DefaultRunnerConstructor)
    return RUNNER_BUILDERS.build(dict(type=constructor, runner_cfg=runner_cfg, default_args=default_args))()
