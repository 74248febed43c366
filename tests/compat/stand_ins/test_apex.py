"""The oracle is plain torch: a scale that is a power of two changes no bit of float32 gradients."""

import copy
import warnings
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from mmfoundation.compat.stand_ins.apex import amp, normalization
from mmfoundation.compat.stand_ins.apex.amp import frontend
from mmfoundation.runner import auto_fp16


@pytest.fixture(autouse=True)
def _fresh_state(monkeypatch):
    torch.manual_seed(0)
    for name, value in vars(type(amp._amp_state)(has_warned=True)).items():
        monkeypatch.setattr(amp._amp_state, name, value)


@pytest.fixture
def _as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(frontend, "_TOO_SLOW_IN_HALF", set())


def job(**options):
    """A model and its optimizer after `initialize`, and twins of them that have not been through it."""
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    twin = copy.deepcopy(model)
    optimizer, plain = (torch.optim.AdamW(each.parameters(), 0.1) for each in (model, twin))
    assert amp.initialize(model, optimizer, **options) == (model, optimizer)
    return model, optimizer, twin, plain


def backward(loss, optimizer, **options):
    with amp.scale_loss(loss, optimizer, **options) as scaled:
        scaled.backward()


def scales():
    return [entry["loss_scale"] for entry in amp.state_dict().values()]


def assert_same_bits(model, twin):
    assert_close(model.state_dict(), twin.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    "options",
    [*(dict(opt_level=f"O{level}") for level in range(4)), dict(loss_scale="128.0"), dict(enabled=False)],
    ids=str,
)
def test_accumulating_and_clipping_on_the_cpu_equal_plain_training(options):
    model, optimizer, twin, plain = job(**options)
    for batches in torch.randn(3, 2, 5, 4):
        for index, batch in enumerate(batches):
            backward(model(batch).square().mean(), optimizer, delay_unscale=index == 0)
            twin(batch).square().mean().backward()
        norm = nn.utils.clip_grad_norm_(amp.master_params(optimizer), 0.01)
        assert norm == nn.utils.clip_grad_norm_(twin.parameters(), 0.01)
        for each in (optimizer, plain):
            each.step()
            each.zero_grad(set_to_none=False)
    assert_same_bits(model, twin)


def test_it_says_once_that_the_cpu_stays_in_float32():
    amp._amp_state.has_warned = False
    with pytest.warns(UserWarning, match="runs in float32") as caught:
        job(), job(opt_level="O2")
    assert len(caught) == 1


class Marked(nn.Linear):
    fp16_enabled = False

    @auto_fp16()
    def forward(self, x):
        self.seen = x.dtype, super().forward(x).dtype
        return super().forward(x)


def test_fp16_enabled_does_not_bring_half_precision_to_the_cpu():
    model = amp.initialize(Marked(2, 2))
    model.fp16_enabled = True
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model(torch.ones(2))
    assert model.seen == (torch.float32, torch.float32)


@pytest.mark.usefixtures("_as_on_a_gpu")
@pytest.mark.parametrize(
    ("options", "inside", "outside"),
    [
        (dict(opt_level="O0"), torch.float32, torch.float32),
        (dict(opt_level="O1"), torch.float16, torch.float32),
        (dict(opt_level="O2", cast_model_type=torch.bfloat16), torch.bfloat16, torch.float32),
        (dict(opt_level="O3", cast_model_outputs=torch.float16), torch.float16, torch.float16),
    ],
)
def test_a_model_and_its_copy_run_under_autocast(options, inside, outside):
    original = amp.initialize(Marked(2, 2), **options)
    for model in (copy.deepcopy(original), original):
        assert model(torch.ones(2)).dtype == outside
        assert (model.seen[1], model.weight.dtype) == (inside, torch.float32)
    with pytest.raises(RuntimeError):
        original(torch.ones(3))
    assert not torch.is_autocast_enabled("cpu")


@pytest.mark.usefixtures("_as_on_a_gpu")
def test_mixed_precision_equals_torchs_own_recipe():
    model, optimizer, twin, plain = job()
    scaler = torch.amp.GradScaler("cpu")
    for batch in torch.randn(10, 5, 4):
        backward(8 * model(batch).square().mean(), optimizer)
        optimizer.step()
        with torch.autocast("cpu", torch.float16):
            output = twin(batch)
        scaler.scale(8 * output.float().square().mean()).backward()
        scaler.step(plain)
        scaler.update()
        optimizer.zero_grad(), plain.zero_grad()
    assert 0 < optimizer.state_dict()["state"][0]["step"] < 10  # Some steps overflowed, and some did not.
    assert scales() == [scaler.get_scale()]
    assert_same_bits(model, twin)


@pytest.mark.parametrize(
    ("options", "after"), [({}, 2**15), (dict(loss_scale=8), 8), (dict(min_loss_scale=6e4), 6e4)]
)
def test_an_overflow_early_in_a_step_skips_it_once(options, after, capsys):
    model, optimizer, twin, _ = job(**options)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    for factor in (torch.inf, 1, 1):
        backward(factor * model(torch.ones(4)).sum(), optimizer)
    for param in model.parameters():
        param.grad.nan_to_num_(0, 1, -1)  # as clipping by value might
    optimizer.step(), schedule.step(), optimizer.zero_grad()
    assert_same_bits(model, twin)
    assert (scales(), len(optimizer.state)) == ([after], 0)
    assert "this step is skipped" in capsys.readouterr().out

    backward(model(torch.ones(4)).sum(), optimizer)
    optimizer.step()
    assert (scales(), len(optimizer.state)) == ([after], 4)


def test_the_scale_falls_for_a_caller_that_drops_bad_gradients_itself():
    model, optimizer, *_ = job()
    for factor in (torch.inf, torch.inf, 1):
        optimizer.zero_grad()
        backward(factor * model(torch.ones(4)).sum(), optimizer)
    optimizer.step()
    assert (scales(), len(optimizer.state)) == ([2**14], 4)


def test_each_loss_has_its_scale_and_each_optimizer_its_skip():
    models = [nn.Linear(1, 1), nn.Linear(1, 1)]
    optimizers = [torch.optim.Adam(model.parameters()) for model in models]
    assert amp.initialize(models, optimizers, num_losses=2) == (models, optimizers)
    backward(models[0](torch.ones(1)) + models[1](torch.ones(1)), optimizers)
    assert [model.bias.grad.item() for model in models] == [1, 1]
    backward(torch.inf * models[1](torch.ones(1)), optimizers[1], loss_id=1)
    for optimizer in optimizers:
        optimizer.step()
    assert (scales(), [len(optimizer.state) for optimizer in optimizers]) == ([2**16, 2**15], [2, 0])


@pytest.mark.parametrize(("limit", "grown"), [(2.0**24, 2048), (1500, 1500)])
def test_apexs_stored_state_goes_on(limit, grown):
    assert amp.state_dict() == {}
    model, optimizer, *_ = job(max_loss_scale=limit)
    stored = {"loss_scaler0": {"loss_scale": 1024.0, "unskipped": 1999}}
    amp.load_state_dict(stored)
    assert amp.state_dict() == stored
    backward(model(torch.ones(4)).sum(), optimizer)
    optimizer.step()
    assert amp.state_dict() == {"loss_scaler0": {"loss_scale": grown, "unskipped": 0}}

    amp._amp_state.loss_scalers[0]._loss_scale = 4
    with amp.scale_loss(torch.tensor(1.0), optimizer) as scaled:
        assert scaled == amp._amp_state.loss_scalers[0].loss_scale() == 4
    with pytest.warns(UserWarning, match="loss_scaler1 is not restored"):
        amp.load_state_dict({"loss_scaler1": stored["loss_scaler0"]})


def dtypes(*tensors):
    return {tensor.dtype for tensor in tensors}, (tensors[0] @ tensors[0]).dtype


@pytest.mark.usefixtures("_as_on_a_gpu")
def test_functions_marked_for_a_precision():
    half, single = torch.ones(1, 1).half(), torch.ones(1, 1)
    holder = SimpleNamespace(op=dtypes)
    amp.register_float_function(holder, "op")
    assert holder.op(half) == ({torch.half}, torch.half)  # Nothing is cast before `initialize`.
    job()
    assert amp.half_function(dtypes)(single, half.long()) == ({torch.half, torch.long}, torch.half)
    assert amp.promote_function(dtypes)(half, single) == ({torch.float}, torch.float)
    assert amp.promote_function(dtypes)(half) == ({torch.half}, torch.half)
    with torch.autocast("cpu", torch.half):
        assert holder.op(half) == ({torch.float}, torch.float)
        with amp.disable_casts():
            assert amp.half_function(dtypes)(single) == ({torch.float}, torch.float)


def test_mistakes_are_named():
    model, optimizer, _, plain = job()
    with pytest.raises(ValueError, match="opt_level must be one of O0, O1, O2, O3, got '01'"):
        amp.initialize(model, opt_level="01")
    with pytest.raises(ValueError, match="loss_scale must be a positive number"):
        amp.initialize(model, loss_scale="auto")
    with pytest.raises(TypeError, match="got AdamW"):
        amp.initialize(optimizer, model)
    with pytest.raises(RuntimeError, match=r"been through amp\.initialize"):
        backward(torch.ones(1), plain)
    with pytest.raises(ValueError, match="num_losses=1"):
        backward(torch.ones(1), optimizer, loss_id=1)
    with pytest.raises(ValueError, match="only loss scalers"):
        amp.load_state_dict({"scale": 1.0})


def test_fused_layer_norm_loads_and_computes_as_torchs():
    theirs, x = nn.LayerNorm(3, 0.1), torch.randn(2, 3)
    nn.init.normal_(theirs.weight)
    ours = normalization.FusedLayerNorm(3, 0.1, True, False)
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(x), theirs(x))
