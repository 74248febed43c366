"""Draw docs/schedules.png: what each policy sets in a run of 100 iterations."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from matplotlib.figure import Figure

from mmfoundation.runner import HOOKS

STEPS = 100
POLICIES: dict[str, dict[str, Any]] = {
    "Fixed": dict(warmup="linear", warmup_iters=20),
    "Step": dict(step=[60, 85], gamma=0.3),
    "Exp": dict(gamma=0.97),
    "Inv": dict(gamma=0.1),
    "Poly": dict(power=0.5),
    "LinearAnnealing": dict(min_lr=0.1),
    "CosineAnnealing": dict(min_lr=0, warmup="exp", warmup_iters=20),
    "FlatCosineAnnealing": dict(min_lr=0, start_percent=0.5),
    "CosineRestart": dict(min_lr=0, periods=[40, 60], restart_weights=[1, 0.5]),
    "Cyclic": dict(target_ratio=(3, 0.5), cyclic_times=3, gamma=0.6),
    "OneCycle": dict(max_lr=1),
}


def rates(policy: str) -> list[float]:
    hook = HOOKS.build(dict(type=f"{policy}LrUpdaterHook", by_epoch=False, **POLICIES[policy]))
    run = SimpleNamespace(optimizer=torch.optim.SGD([torch.zeros(1)], lr=1.0), max_iters=STEPS)
    hook.before_run(run)
    values = []
    for step in range(STEPS):
        run.iter = step
        hook.before_train_iter(run)
        values.append(run.optimizer.param_groups[0]["lr"])
    return values


def main() -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    for index, (policy, arguments) in enumerate(POLICIES.items(), 1):
        axes = figure.add_subplot(3, 4, index)
        axes.plot(rates(policy))
        axes.set_ylim(bottom=0)
        axes.set_title(policy, loc="left", fontweight="bold", fontsize=10)
        axes.set_xlabel("\n".join(f"{name}={value!r}" for name, value in arguments.items()), fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs/schedules.png", dpi=90)


if __name__ == "__main__":
    main()
