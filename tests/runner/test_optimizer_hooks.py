import logging

import pytest
import torch
from torch import nn

from mmfoundation.runner import HOOKS, EpochBasedRunner, Hook, auto_fp16, force_fp32

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
DATA = torch.randn(7, 4, 3, generator=torch.Generator().manual_seed(0))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
        self.fp16_enabled = False

    @auto_fp16()
    def forward(self, x):
        prediction = self.layers(x)
        self.computed_in = prediction.dtype
        return self.loss(prediction)

    @force_fp32()
    def loss(self, prediction):
        return (prediction - 1).square().mean()

    def train_step(self, batch, optimizer):
        return dict(loss=self(batch.to(self.layers[0].weight.device)), num_samples=len(batch))


class SaveEachIteration(Hook):
    def after_train_iter(self, runner):
        runner.save_checkpoint(runner.work_dir, f"after_{runner.iter + 1}.pth")


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)


def train(hook, model=None, work_dir=None, resume=None, epochs=1, data=DATA):
    model = model or Model()
    logger = logging.getLogger("optimizer hooks")
    runner = EpochBasedRunner(model, None, sgd(model), work_dir, logger, max_epochs=epochs)
    runner.register_hook(HOOKS.build(hook))
    if work_dir:
        runner.register_hook(SaveEachIteration())
    if resume:
        runner.resume(resume)
    runner.run([list(data)], [("train", 1)])
    return runner


def by_hand(batches, max_norm=torch.inf):
    model = Model()
    optimizer, norms = sgd(model), []
    for batch in batches:
        optimizer.zero_grad()
        model(batch).backward()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), max_norm).item())
        optimizer.step()
    return weights(model), norms


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).cpu()


def logged_norms(runner):
    return [float(norm) for norm in runner.log_buffer.val_history.get("grad_norm", [])]


@pytest.mark.parametrize("clip", [None, dict(max_norm=0.5)])
def test_steps_and_norms_equal_those_of_a_plain_loop(clip):
    runner = train(dict(type="OptimizerHook", grad_clip=clip))
    expected, norms = by_hand(DATA, **(clip or {}))
    assert torch.equal(weights(runner.model), expected)
    assert logged_norms(runner) == norms


def test_the_norm_can_be_left_out_and_covers_sparse_gradients():
    class Table(nn.Embedding):
        def train_step(self, batch, optimizer):
            return dict(loss=self(batch).sum())

    assert logged_norms(train(dict(type="OptimizerHook", log_grad_norm=False))) == []
    runner = train(dict(type="OptimizerHook"), Table(5, 4, sparse=True), data=[torch.tensor([1, 1])])
    assert logged_norms(runner) == [4]


def test_accumulating_equals_larger_batches_and_a_smaller_last_one():
    runner = train(
        dict(type="GradientCumulativeOptimizerHook", cumulative_iters=4, grad_clip=dict(max_norm=1))
    )
    expected, norms = by_hand([part.flatten(0, 1) for part in DATA.split(4)], max_norm=1)
    torch.testing.assert_close(weights(runner.model), expected)
    assert logged_norms(runner) == pytest.approx(norms)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "scale"), [("float16", 512), ("bfloat16", 1)])
def test_mixed_precision_stays_near_float32(device, dtype, scale):
    hook = dict(type="Fp16OptimizerHook", dtype=dtype, loss_scale=512, grad_clip=dict(max_norm=1))
    runner = train(hook, Model().to(device))
    expected, norms = by_hand(DATA, max_norm=1)
    assert runner.model.computed_in == getattr(torch, dtype)
    assert runner.hooks[0].loss_scaler.get_scale() == scale
    torch.testing.assert_close(weights(runner.model), expected, atol=0.02, rtol=0)
    assert logged_norms(runner) == pytest.approx(norms, rel=0.05)


def test_a_step_that_overflows_is_skipped_and_reported(caplog):
    caplog.set_level(logging.INFO)
    runner = train(dict(type="Fp16OptimizerHook", loss_scale=dict(init_scale=2.0**30)), data=DATA[:2])
    assert torch.equal(weights(runner.model), weights(Model()))
    assert runner.hooks[0].loss_scaler.get_scale() == 2**28
    assert logged_norms(runner) == []
    assert "Step 2 overflowed" in caplog.text


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "hook",
    [
        dict(type="GradientCumulativeOptimizerHook", cumulative_iters=3),
        dict(type="Fp16OptimizerHook", loss_scale=dict(init_scale=2.0**19, growth_interval=2)),
        dict(
            type="GradientCumulativeFp16OptimizerHook",
            cumulative_iters=2,
            loss_scale=dict(init_scale=2.0**18, growth_interval=2),
        ),
    ],
    ids=lambda hook: hook["type"],
)
def test_a_run_resumed_after_any_iteration_ends_with_the_same_bits(hook, device, tmp_path):
    whole = train(hook, Model().to(device), tmp_path)
    assert not torch.equal(weights(whole.model), weights(Model()))
    for done in range(1, len(DATA)):
        resumed = train(hook, Model().to(device), resume=tmp_path / f"after_{done}.pth")
        assert torch.equal(weights(resumed.model), weights(whole.model))
        assert resumed.hooks[0].state_dict(resumed) == whole.hooks[0].state_dict(whole)


@pytest.mark.parametrize("was_on", [True, False])
def test_a_checkpoint_of_mmcv_brings_its_loss_scale(was_on, tmp_path, caplog):
    model = Model()
    scaler = dict(scale=64.0, growth_factor=2.0, backoff_factor=0.5, growth_interval=2000, _growth_tracker=5)
    meta = dict(epoch=1, iter=7, fp16=dict(loss_scaler=scaler if was_on else {}))
    torch.save(dict(meta=meta, state_dict=model.state_dict()), tmp_path / "old.pth")
    hook = dict(type="GradientCumulativeFp16OptimizerHook", cumulative_iters=2, loss_scale=dict(init_scale=8))
    runner = train(hook, resume=tmp_path / "old.pth", epochs=2)
    assert runner.meta["fp16"]["loss_scaler"]["scale"] == (64 if was_on else 8)
    assert caplog.text.count("lacks the gradients") == 1


def test_unused_parameters_are_named_however_deep_the_graph(caplog):
    class Deep(Model):
        def loss(self, prediction):
            return sum([prediction.sum()] * 2000)

    model = Deep()
    model.spare = nn.Parameter(torch.ones(2))
    train(dict(type="OptimizerHook", detect_anomalous_params=True), model, data=DATA[:1])
    errors = [record.message for record in caplog.records if record.levelno == logging.ERROR]
    assert errors == ["The loss does not depend on spare, of shape (2,)"]


def test_a_model_that_cannot_change_precision_is_reported(caplog):
    model = Model()
    del model.fp16_enabled
    train(dict(type="Fp16OptimizerHook"), model, data=DATA[:1])
    assert "stays in float32" in caplog.text


def test_master_weights_are_copied_both_ways():
    hook, model = HOOKS.build(dict(type="Fp16OptimizerHook")), nn.Linear(1, 1, bias=False).half()
    master = torch.full((1, 1), 3.0, requires_grad=True)
    model(torch.full((1,), 2.0).half()).backward()
    hook.copy_grads_to_fp32(model, [master])
    hook.copy_params_to_fp16(model, [master])
    assert (master.grad.item(), model.weight.item()) == (2, 3)


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (dict(type="OptimizerHook", grad_clip=35), "dict with a max_norm"),
        (dict(type="Fp16OptimizerHook", loss_scale="auto"), "'dynamic' or a dict"),
        (dict(type="GradientCumulativeOptimizerHook", cumulative_iters=0), "positive int"),
    ],
)
def test_bad_arguments_are_named(hook, message):
    with pytest.raises(ValueError, match=message):
        HOOKS.build(hook)
