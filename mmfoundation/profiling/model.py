"""A whole model's speed, memory, FLOPs and slowest layers."""

import itertools
import statistics
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from tqdm import trange

from mmfoundation.cnn import get_model_complexity_info
from mmfoundation.profiling.meters import ModuleTimer, peak_bytes

__all__ = ["ModelProfile", "profile_model"]

_BAR_WIDTH = 20


@dataclass(frozen=True)
class ModelProfile:
    """What `profile_model` found.

    Attributes:
        images_per_second: From the median pass.
        peak_bytes: The most that a pass adds to memory, or None where that cannot be measured.
        weight_bytes: Of the parameters and buffers.
        flops: Multiply-adds for one image, as `get_model_complexity_info` counts them.
        layer_seconds: Each module's own time in a pass, without its submodules', by "path (class)".
            The slowest is first.
    """

    images_per_second: float
    peak_bytes: int | None
    weight_bytes: int
    flops: float
    layer_seconds: dict[str, float]

    def report(self, layers: int = 10) -> str:
        """The figures, and a chart of this many of the slowest layers."""
        peak = "not measurable here" if self.peak_bytes is None else f"{self.peak_bytes / 2**20:,.1f} MiB"
        lines = [
            f"images a second  {self.images_per_second:,.2f}",
            f"peak memory      {peak}, beside {self.weight_bytes / 2**20:,.1f} MiB of weights",
            f"GFLOPs an image  {self.flops / 1e9:,.3f}",
            "",
            "slowest layers, without their submodules",
        ]
        total, longest = sum(self.layer_seconds.values()), max(self.layer_seconds.values())
        for name, seconds in itertools.islice(self.layer_seconds.items(), layers):
            bar = "#" * round(_BAR_WIDTH * seconds / longest)
            lines.append(f"{1000 * seconds:9.2f} ms {seconds / total:6.1%}  {bar:{_BAR_WIDTH}}  {name}")
        return "\n".join(lines)


class _Pass(nn.Module):
    """Calls one of a model's methods as its own `forward`."""

    def __init__(self, model: nn.Module, method: str) -> None:
        super().__init__()
        self.model = model
        self._call = model.__call__ if method == "forward" else getattr(model, method)

    def forward(self, batch: Tensor) -> None:
        self._call(batch)


def profile_model(
    model: nn.Module, batch: Tensor, n_steps: int = 10, method: str = "forward"
) -> ModelProfile:
    """Put `model` in eval mode, and measure `n_steps` calls of its `method` on `batch`, after warming up."""
    if n_steps < 1:
        raise ValueError(f"n_steps must be positive, got {n_steps}")
    run = _Pass(model, method)
    flops, _ = get_model_complexity_info(run, batch.shape, False, False, lambda _: {"batch": batch})

    def timed(*modules: nn.Module) -> dict[nn.Module, float]:
        with ModuleTimer(batch.device).watching(*modules) as timer:
            run(batch)
        return timer.seconds

    with torch.no_grad():
        run(batch)
        peak = peak_bytes(lambda: run(batch), batch.device)
        # Watching every layer costs time, so the whole is timed apart from its parts.
        steps = [
            (timed(run), timed(*run.modules())) for _ in trange(n_steps, unit="step", delay=5, leave=False)
        ]

    for _, parts in steps:
        parts[model] += parts.pop(run)
    layers = {
        f"{path or 'the model'} ({type(module).__name__})": statistics.median(
            parts[module] for _, parts in steps
        )
        for path, module in model.named_modules()
        if module in steps[0][1]
    }
    return ModelProfile(
        images_per_second=len(batch) / statistics.median(whole[run] for whole, _ in steps),
        peak_bytes=peak,
        weight_bytes=sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers())),
        flops=float(flops) / len(batch),
        layer_seconds=dict(sorted(layers.items(), key=lambda item: -item[1])),
    )
