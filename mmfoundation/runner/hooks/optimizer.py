"""Hooks that turn an iteration's loss into a step of the optimizer."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.nn.modules.batchnorm import _BatchNorm

from mmfoundation.parallel.shards import is_sharded, placed_like, whole
from mmfoundation.runner.fp16_utils import half_dtype, wrap_fp16_model
from mmfoundation.runner.hooks.hook import AS_ON_RANK_0, HOOKS, Hook
from mmfoundation.runner.hooks.protocol import RunnerLike

__all__ = [
    "Fp16OptimizerHook",
    "GradientCumulativeFp16OptimizerHook",
    "GradientCumulativeOptimizerHook",
    "OptimizerHook",
]

_UNREAD_NORMS = 10_000


@HOOKS.register_module()
class OptimizerHook(Hook):
    """Runs the backward pass of `runner.outputs["loss"]` and steps the optimizer.

    Args:
        grad_clip: Arguments of `torch.nn.utils.clip_grad_norm_`, such as `dict(max_norm=35)`.
        detect_anomalous_params: Log the parameters that the loss does not depend on. This is slow.
        log_grad_norm: Log `grad_norm` even without clipping, which reads every gradient once more.
    """

    # For subclasses that do not call __init__.
    detect_anomalous_params = False
    log_grad_norm = True

    def __init__(
        self,
        grad_clip: Mapping[str, Any] | None = None,
        detect_anomalous_params: bool = False,
        log_grad_norm: bool = True,
    ) -> None:
        if grad_clip is not None and not (isinstance(grad_clip, Mapping) and "max_norm" in grad_clip):
            raise ValueError(f"grad_clip must be None or a dict with a max_norm, got {grad_clip!r}")
        self.grad_clip: Any = grad_clip
        self.detect_anomalous_params = detect_anomalous_params
        self.log_grad_norm = log_grad_norm

    def after_train_iter(self, runner: RunnerLike) -> None:
        self._zero_grad(runner)
        self._backward(runner, runner.outputs["loss"])
        self._step(runner)

    def clip_grads(self, params: Iterable[Tensor]) -> Tensor | None:
        """Clip the gradients, and return the norm that they had. None if there are none."""
        trained = [param for param in params if param.requires_grad and param.grad is not None]
        return whole(nn.utils.clip_grad_norm_(trained, **self.grad_clip)) if trained else None

    def detect_anomalous_parameters(self, loss: Tensor, runner: RunnerLike) -> None:
        """Log an error for each trainable parameter that `loss` does not depend on."""
        nodes: set[Any] = set()
        pending: list[Any] = [loss.grad_fn]
        while pending:
            if (node := pending.pop()) is not None and node not in nodes:
                nodes.add(node)
                pending.extend(parent for parent, _ in node.next_functions)
        used = {node.variable for node in nodes if hasattr(node, "variable")}
        for name, param in runner.model.named_parameters():
            if param.requires_grad and param not in used:
                runner.logger.error(f"The loss does not depend on {name}, of shape {tuple(param.shape)}")

    def _zero_grad(self, runner: RunnerLike) -> None:
        runner.model.zero_grad()  # Parameters that the optimizer lacks count towards the norm too.
        runner.optimizer.zero_grad()

    def _backward(self, runner: RunnerLike, loss: Tensor) -> None:
        if self.detect_anomalous_params:
            self.detect_anomalous_parameters(loss, runner)
        loss.backward()

    def _step(self, runner: RunnerLike) -> None:
        self._log_norm(runner, self._clip_or_measure(runner))
        runner.optimizer.step()

    def _clip_or_measure(self, runner: RunnerLike) -> Tensor | None:
        if self.grad_clip is not None:
            return self.clip_grads(runner.model.parameters())
        if not self.log_grad_norm:
            return None
        grads = [param.grad for param in runner.model.parameters() if param.grad is not None]
        dense = [grad.coalesce().values() if grad.is_sparse else grad for grad in grads]
        return whole(nn.utils.get_total_norm(dense)) if dense else None

    def _log_norm(self, runner: RunnerLike, norm: Tensor | None) -> None:
        if norm is not None:
            runner.log_buffer.update({"grad_norm": norm}, runner.outputs.get("num_samples", 1))
            # Reading a norm waits for the device, so the loggers do it. Without any, tensors would pile up.
            if len(norms := runner.log_buffer.val_history["grad_norm"]) % _UNREAD_NORMS == 0:
                norms[-_UNREAD_NORMS:] = map(float, norms[-_UNREAD_NORMS:])


@HOOKS.register_module()
class Fp16OptimizerHook(OptimizerHook):
    """Trains in mixed precision, on any device: calls `wrap_fp16_model` and scales the loss.

    A step whose gradients overflow is skipped, with a line in the log.

    Args:
        grad_clip: As in `OptimizerHook`. It applies to the unscaled gradients.
        coalesce: Ignored, like `bucket_size_mb` and `distributed`: the model's wrapper averages gradients.
        loss_scale: A fixed factor, "dynamic", or the arguments of `torch.amp.GradScaler`.
        dtype: "float16", or "bfloat16", which has the range of float32 and so scales nothing.
    """

    def __init__(
        self,
        grad_clip: Mapping[str, Any] | None = None,
        coalesce: bool = True,
        bucket_size_mb: int = -1,
        loss_scale: float | str | Mapping[str, Any] = 512.0,
        distributed: bool = True,
        dtype: torch.dtype | str = "float16",
        **kwargs: Any,
    ) -> None:
        super().__init__(grad_clip, **kwargs)
        self.coalesce, self.bucket_size_mb, self.distributed = coalesce, bucket_size_mb, distributed
        self.dtype = half_dtype(dtype)
        self._scale_update_param: float | None = None
        self._scaler_arguments: dict[str, Any] = {"enabled": self.dtype == torch.float16}
        if isinstance(loss_scale, Mapping):
            self._scaler_arguments.update(loss_scale)
        elif isinstance(loss_scale, int | float) and loss_scale > 0:
            self._scale_update_param = self._scaler_arguments["init_scale"] = float(loss_scale)
        elif loss_scale != "dynamic":
            raise ValueError(f"loss_scale must be a positive number, 'dynamic' or a dict, got {loss_scale!r}")
        self.loss_scaler = GradScaler("cpu", **self._scaler_arguments)

    def before_run(self, runner: RunnerLike) -> None:
        wrap_fp16_model(runner.model, self.dtype)
        if not any(hasattr(module, "fp16_enabled") for module in runner.model.modules()):
            runner.logger.warning("No module has an fp16_enabled attribute, so the model stays in float32")
        if (device := next(runner.model.parameters()).device.type) != "cpu":
            self.loss_scaler = GradScaler(device, **self._scaler_arguments)
        elif self.dtype == torch.float16:
            runner.logger.warning("float16 is very slow on most CPUs; in a toolbox's config, set fp16=None")
        self.load_state_dict(runner, (runner.meta or {}).get("fp16", {}))

    def after_run(self, runner: RunnerLike) -> None:
        self._note_scale(runner)

    def state_dict(self, runner: RunnerLike) -> dict[str, Any]:
        self._note_scale(runner)
        return {**super().state_dict(runner), "loss_scaler": self.loss_scaler.state_dict()}

    def load_state_dict(self, runner: RunnerLike, state: dict[str, Any]) -> None:
        super().load_state_dict(runner, state)
        if state.get("loss_scaler"):  # A scaler that was off saved nothing.
            self.loss_scaler.load_state_dict(state["loss_scaler"])

    def copy_grads_to_fp32(self, fp16_net: nn.Module, fp32_weights: Iterable[Tensor]) -> None:
        """For subclasses that keep master weights: give them the gradients of `fp16_net`."""
        for param, master in zip(fp16_net.parameters(), fp32_weights, strict=False):
            if param.grad is not None:
                master.grad = param.grad.to(master, copy=True)

    def copy_params_to_fp16(self, fp16_net: nn.Module, fp32_weights: Iterable[Tensor]) -> None:
        """For subclasses that keep master weights: write them into `fp16_net`."""
        for param, master in zip(fp16_net.parameters(), fp32_weights, strict=False):
            param.detach().copy_(master.detach())

    def _backward(self, runner: RunnerLike, loss: Tensor) -> None:
        super()._backward(runner, self.loss_scaler.scale(loss))

    def _step(self, runner: RunnerLike) -> None:
        scaler = self.loss_scaler
        scaler.unscale_(runner.optimizer)
        norm = self._clip_or_measure(runner)
        if scaler.is_enabled() and norm is not None and not norm.isfinite():
            # Expected now and then, and its norm would spoil the mean of the interval.
            runner.logger.info(f"Step {runner.iter + 1} overflowed at the loss scale {scaler.get_scale():g}")
        else:
            self._log_norm(runner, norm)
        scaler.step(runner.optimizer)
        scaler.update(self._scale_update_param)

    def _note_scale(self, runner: RunnerLike) -> None:
        """Where mmcv keeps it. Not at each step, since reading the scale waits for the device."""
        if runner.meta is not None:
            runner.meta.setdefault("fp16", {})["loss_scaler"] = self.loss_scaler.state_dict()


@HOOKS.register_module()
class GradientCumulativeOptimizerHook(OptimizerHook):
    """Steps once every `cumulative_iters` iterations, on their mean gradient, as one larger batch would.

    The iterations left over at the end of the run make one smaller step.
    """

    def __init__(self, cumulative_iters: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(cumulative_iters, int) or cumulative_iters < 1:
            raise ValueError(f"cumulative_iters must be a positive int, got {cumulative_iters!r}")
        self.cumulative_iters = cumulative_iters

    def has_batch_norm(self, module: nn.Module) -> bool:
        return any(isinstance(layer, _BatchNorm) for layer in module.modules())

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        if self.cumulative_iters > 1 and self.has_batch_norm(runner.model):
            runner.logger.warning(
                "Gradients accumulate, but batch normalisation still sees the small batches"
            )

    def after_train_iter(self, runner: RunnerLike) -> None:
        done = runner.iter % self.cumulative_iters
        if done and all(param.grad is None for param in runner.model.parameters()):
            runner.logger.warning(
                f"The checkpoint lacks the gradients of this step's first {done} iterations"
            )
        self._backward(runner, runner.outputs["loss"] / self._get_loss_factor(runner))
        if self.every_n_iters(runner, self.cumulative_iters) or self.is_last_iter(runner):
            self._step(runner)
            self._zero_grad(runner)

    def state_dict(self, runner: RunnerLike) -> dict[str, Any]:
        # By position, since wrapping the model changes the names.
        held = {i: param.grad for i, param in enumerate(runner.model.parameters()) if param.grad is not None}
        if runner.rank > 0 and isinstance(runner.model, nn.parallel.DistributedDataParallel):
            return {**super().state_dict(runner), "grads": AS_ON_RANK_0}  # It averages after each backward.
        grads = {i: whole(grad).cpu() for i, grad in held.items()}
        is_shared = runner.rank > 0 and any(map(is_sharded, held.values()))
        return {**super().state_dict(runner), "grads": AS_ON_RANK_0 if is_shared else grads}

    def load_state_dict(self, runner: RunnerLike, state: dict[str, Any]) -> None:
        super().load_state_dict(runner, state)
        params = list(runner.model.parameters())
        for index, grad in state.get("grads", {}).items():
            params[index].grad = placed_like(params[index], grad)

    def _get_loss_factor(self, runner: RunnerLike) -> int:
        """How many iterations make up the present step."""
        left = runner.max_iters - (runner.iter - runner.iter % self.cumulative_iters)
        # A run that resumes with shorter epochs may outlast max_iters.
        return left if 0 < left < self.cumulative_iters else self.cumulative_iters


@HOOKS.register_module()
class GradientCumulativeFp16OptimizerHook(GradientCumulativeOptimizerHook, Fp16OptimizerHook):
    """Accumulates gradients in mixed precision, and takes the arguments of both hooks."""
