"""The half of a runner that builds its hooks and keeps them in order."""

import bisect
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from mmfoundation.runner.hooks import HOOKS, Hook
from mmfoundation.runner.priority import Priority, get_priority

__all__ = ["HookList", "HookSpec"]

#: A hook, its config, or None for no hook.
HookSpec = Hook | Mapping[str, Any] | None


class HookList:
    """Hooks by priority, and among equals in the order of their registration."""

    def __init__(self) -> None:
        self._hooks: list[Hook] = []

    @property
    def hooks(self) -> list[Hook]:
        return self._hooks

    def register_hook(self, hook: Hook, priority: int | str | Priority = "NORMAL") -> None:
        if not isinstance(hook, Hook):
            raise TypeError(f"expected a Hook, got {type(hook).__name__}")
        if hasattr(hook, "priority"):
            raise ValueError(f"this {type(hook).__name__} is registered already, or sets `priority` itself")
        hook.priority = get_priority(priority)
        bisect.insort(self._hooks, hook, key=lambda each: each.priority)

    def register_hook_from_cfg(self, hook_cfg: Mapping[str, Any]) -> None:
        """Build and register a hook. The config may have a `priority`."""
        self._add(hook_cfg, "NORMAL")

    def register_lr_hook(self, lr_config: HookSpec) -> None:
        """In a config, `policy="step"` means `type="StepLrUpdaterHook"`."""
        self._add(_with_type(lr_config, "LrUpdaterHook"), "VERY_HIGH")

    def register_momentum_hook(self, momentum_config: HookSpec) -> None:
        """In a config, `policy="step"` means `type="StepMomentumUpdaterHook"`."""
        self._add(_with_type(momentum_config, "MomentumUpdaterHook"), "HIGH")

    def register_optimizer_hook(self, optimizer_config: HookSpec) -> None:
        self._add(optimizer_config, "ABOVE_NORMAL", type="OptimizerHook")

    def register_checkpoint_hook(self, checkpoint_config: HookSpec) -> None:
        self._add(checkpoint_config, "NORMAL", type="CheckpointHook")

    def register_profiler_hook(self, profiler_config: HookSpec) -> None:
        self._add(profiler_config, "NORMAL", type="ProfilerHook")

    def register_timer_hook(self, timer_config: HookSpec) -> None:
        self._add(timer_config, "LOW")

    def register_logger_hooks(self, log_config: Mapping[str, Any] | None) -> None:
        """`log_config` has the loggers' configs under `hooks`, and their default `interval`."""
        if log_config is not None:
            for logger_config in log_config["hooks"]:
                self._add(logger_config, "VERY_LOW", interval=log_config["interval"])

    def register_custom_hooks(self, custom_config: HookSpec | Sequence[HookSpec]) -> None:
        for spec in custom_config if isinstance(custom_config, Sequence) else [custom_config]:
            if isinstance(spec, Mapping):
                self.register_hook_from_cfg(spec)
            else:
                self._add(spec, "NORMAL")

    def register_training_hooks(
        self,
        lr_config: HookSpec,
        optimizer_config: HookSpec = None,
        checkpoint_config: HookSpec = None,
        log_config: Mapping[str, Any] | None = None,
        momentum_config: HookSpec = None,
        timer_config: HookSpec = MappingProxyType({"type": "IterTimerHook"}),
        custom_hooks_config: HookSpec | Sequence[HookSpec] = None,
    ) -> None:
        """Register the usual hooks, to run as: rate, momentum, optimizer, checkpoint, custom, timer, log."""
        self.register_lr_hook(lr_config)
        self.register_momentum_hook(momentum_config)
        self.register_optimizer_hook(optimizer_config)
        self.register_checkpoint_hook(checkpoint_config)
        self.register_timer_hook(timer_config)
        self.register_logger_hooks(log_config)
        self.register_custom_hooks(custom_hooks_config)

    def get_hook_info(self) -> str:
        """A listing of the hooks that act at each stage, in the order in which they are called."""
        names = {priority.value: priority.name for priority in Priority}
        lines = []
        for stage in Hook.stages:
            if acting := [hook for hook in self._hooks if stage in hook.get_triggered_stages()]:
                lines.append(f"{stage}:")
                lines += [
                    f"  {names.get(each.priority, each.priority):<12} {type(each).__name__}"
                    for each in acting
                ]
        return "\n".join(lines)

    def _add(self, spec: HookSpec, priority: str, **defaults: Any) -> None:
        if isinstance(spec, Mapping):
            config = {**defaults, **spec}
            priority = config.pop("priority", priority)
            spec = HOOKS.build(config)
        if spec is not None:
            self.register_hook(spec, priority)


def _with_type(spec: HookSpec, suffix: str) -> HookSpec:
    if not isinstance(spec, Mapping):
        return spec
    config = dict(spec)
    if policy := config.pop("policy", None):
        config["type"] = (policy.title() if policy.islower() else policy) + suffix
    elif "type" not in config:
        raise KeyError(f"a schedule needs a `policy`, such as 'step', but has only {list(config)}")
    return config
