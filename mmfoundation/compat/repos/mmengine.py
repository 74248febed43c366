"""The registries, configs and runner of the repos that were written for mmcv 2."""

import functools
import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from mmfoundation.compat.repairs.repair import rewrite, wrap
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS", "by_import_path", "in_float32_on_cpu", "with_float_betas", "with_plain_norms_on_cpu"]

_SAFE = "mmfoundation.compat.runtime.checkpoints"
_RUNS_CODE = "it runs the code in a checkpoint"


def by_import_path(get_path: Callable[[str], str]) -> Callable[[str], str]:
    @functools.wraps(get_path)
    def get_installed_path(package: str) -> str:
        spec = find_spec(package) if package.isidentifier() else None
        return os.path.dirname(spec.origin) if spec and spec.origin else get_path(package)

    return get_installed_path


def with_plain_norms_on_cpu(wrap_model: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(wrap_model)
    def wrap_anywhere(self: Any, model_wrapper_cfg: Any, model: Any) -> Any:
        from mmengine.device import get_device
        from mmengine.model import revert_sync_batchnorm

        return wrap_model(
            self, model_wrapper_cfg, revert_sync_batchnorm(model) if get_device() == "cpu" else model
        )

    return wrap_anywhere


def in_float32_on_cpu(build: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(build)
    def build_optim_wrapper(model: Any, cfg: Any) -> Any:
        from mmengine.device import get_device

        from mmfoundation.compat.runtime.precision import keeps_float16

        kind = cfg.get("type")  # In a config that is pure Python, this is the class.
        is_mixed = getattr(kind, "__name__", kind) == "AmpOptimWrapper"
        if is_mixed and get_device() in ("cpu", "mps") and not keeps_float16():
            cfg = {key: cfg[key] for key in cfg if key not in ("type", "loss_scale", "dtype", "use_fsdp")}
            cfg["type"] = "OptimWrapper"
        return build(model, cfg)

    return build_optim_wrapper


def with_float_betas(settings: Any) -> Any:
    betas = settings.get("betas")
    if not isinstance(betas, list | tuple):
        return settings
    return {**settings, "betas": tuple(float(beta) if isinstance(beta, int) else beta for beta in betas)}


_REPAIRS = (
    Own(
        "optim/optimizer/default_constructor.py",
        rewrite(
            "Adam no longer takes an integer among its betas, as in GANs' (0, 0.99)",
            "OPTIMIZERS.build(optimizer_cfg)",
            f"OPTIMIZERS.build({{{{{__name__}:with_float_betas}}}}(optimizer_cfg))",
        ),
        matches=2,
    ),
    Own(
        "optim/optimizer/builder.py",
        wrap("it refuses mixed precision without a GPU", "build_optim_wrapper", in_float32_on_cpu),
    ),
    Own(
        "runner/checkpoint.py",
        rewrite(
            _RUNS_CODE,
            "torch.load($file, map_location=$device, weights_only=False)",
            f"{{{{{_SAFE}:load}}}}($file, $device)",
        ),
        matches=4,
        versions=">=0.11.0rc0",
    ),
    Own("runner/checkpoint.py", rewrite(_RUNS_CODE, "load_url", f"{{{{{_SAFE}:fetch}}}}"), matches=2),
    Own(
        "utils/package_utils.py",
        wrap("it does not find the files of an editable install", "get_installed_path", by_import_path),
        versions="<0.11",
    ),
    Own(
        "runner/runner.py",
        wrap(
            "torch's SyncBatchNorm cannot join processes on the CPU",
            "Runner.wrap_model",
            with_plain_norms_on_cpu,
        ),
    ),
    Own(
        "runner/runner.py",
        rewrite(
            "it insists on CUDA where there is none",
            "default_args['device_ids'] = [$rank]",
            "default_args['device_ids'] = None if get_device() == 'cpu' else [$rank]",
        ),
        versions=">=0.7.1",
    ),
)

RECORDS = [Repo("mmengine", "<1", 2, repairs=_REPAIRS)]
