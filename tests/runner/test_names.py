import subprocess
import sys

import pytest
import torch

from mmfoundation.runner import (
    HOOKS,
    OPTIMIZERS,
    OptimizerName,
    SchedulerName,
    build_optimizer,
    get_lr_scheduler_class,
    get_optimizer_class,
    get_scheduler_class,
)
from mmfoundation.runner.optimizer import eight_bit


def test_names_lead_to_the_classes_that_configs_use():
    import bitsandbytes

    assert {name.value: get_optimizer_class(name) for name in OptimizerName} == dict(
        adam=torch.optim.Adam,
        adamw=torch.optim.AdamW,
        sgd=torch.optim.SGD,
        adam_8bit_bnb=bitsandbytes.optim.Adam8bit,
        adamw_8bit_bnb=bitsandbytes.optim.AdamW8bit,
    )
    assert get_optimizer_class("AdamW") is OPTIMIZERS.get("AdamW")
    assert {str(name): get_scheduler_class(name.value) for name in SchedulerName} == dict(
        cosine_annealing=HOOKS.get("CosineAnnealingLrUpdaterHook"),
        linear=HOOKS.get("LinearAnnealingLrUpdaterHook"),
    )


def test_an_8_bit_optimizer_from_a_config_steps_like_adamw():
    models = [torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)]
    models[1].load_state_dict(models[0].state_dict())
    for kind, model in zip(["AdamW8bit", "AdamW"], models, strict=True):
        optimizer = build_optimizer(model, dict(type=kind, lr=0.01))
        model(torch.ones(64)).sum().backward()
        optimizer.step()
    torch.testing.assert_close(models[0].weight, models[1].weight, atol=1e-3, rtol=0)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(
        ValueError, match="'cosine' is no SchedulerName; choose from cosine_annealing, linear"
    ):
        get_scheduler_class("cosine")


def test_a_missing_bitsandbytes_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "bitsandbytes.optim", None)
    with pytest.raises(ImportError, match=r"mmfoundation\[quant\]"):
        eight_bit.Adam8bit  # noqa: B018


def test_heavy_libraries_load_only_when_they_are_asked_for():
    script = """
import sys
from mmfoundation.runner import OPTIMIZERS, get_optimizer_class, get_scheduler_class

heavy = {"bitsandbytes", "transformers", "mlflow", "tensorboard", "wandb"}
get_optimizer_class("adamw"), get_scheduler_class("linear"), "Adam8bit" in OPTIMIZERS, repr(OPTIMIZERS)
assert not heavy & set(sys.modules), heavy & set(sys.modules)
get_optimizer_class("adam_8bit_bnb")
assert "bitsandbytes" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_names_lead_to_torchs_schedulers_too():
    schedulers = torch.optim.lr_scheduler
    assert get_lr_scheduler_class("Linear") is schedulers.LinearLR
    assert get_lr_scheduler_class(SchedulerName.COSINE_ANNEALING) is schedulers.CosineAnnealingLR
