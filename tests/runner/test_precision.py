import pytest
import torch
from torch import nn

from mmfoundation.compat.loss_scaler import LossScaler
from mmfoundation.runner import auto_fp16, force_fp32, wrap_fp16_model

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.fp16_enabled = False
        self.linear = nn.Linear(2, 2)

    @auto_fp16(apply_to=("x", "extra"))
    def forward(self, x, kept, *rest, **more):
        hidden = self.linear(kept)
        return dict(x=x, kept=kept, rest=rest, hidden=hidden, loss=self.loss(hidden), **more)

    @force_fp32(apply_to="hidden")
    def loss(self, hidden):
        return self.linear(hidden)

    @auto_fp16(out_fp32=True)
    def widened(self, x):
        return [self.linear(x)]

    @force_fp32(out_fp16=True)
    def narrowed(self, x):
        return self.linear(x)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float16", torch.bfloat16])
def test_marked_methods_choose_their_precision(device, dtype):
    head, x = Head().to(device), torch.rand(1, 2, device=device)
    assert head(x, x)["hidden"].dtype == torch.float32
    wrap_fp16_model(nn.Sequential(head), dtype)
    half = torch.float16 if dtype == "float16" else dtype

    out = head(dict(a=[x, x.long(), "text"]), x, x, extra=x, other=x)
    image, label, text = out["x"]["a"]
    assert (image.dtype, label.dtype, text) == (half, torch.long, "text")
    assert out["hidden"].dtype == out["extra"].dtype == head.narrowed(x.to(half)).dtype == half
    assert out["kept"] is out["rest"][0] is out["other"] is x
    assert torch.equal(out["loss"], head.linear(out["hidden"].float()))
    assert torch.equal(head.widened(x)[0], out["hidden"].float())
    assert head.linear.weight.dtype == torch.float32


@pytest.mark.parametrize("device", DEVICES)
def test_a_module_without_weights_computes_where_its_inputs_are(device):
    class Product(nn.Module):
        fp16_enabled = True

        @auto_fp16(apply_to=())
        def forward(self, sizes, pair):
            return pair[0] @ pair[1]

    assert Product()(torch.ones(1), [torch.eye(2, device=device)] * 2).dtype == torch.float16


def test_misuse_is_named():
    with pytest.raises(TypeError, match="method of a Module"):
        auto_fp16()(lambda x: x)(torch.ones(1))
    with pytest.raises(TypeError, match="parentheses"):
        force_fp32(lambda self: None)
    with pytest.raises(ValueError, match="'float16' or 'bfloat16'"):
        wrap_fp16_model(Head(), "fp8")


def test_the_old_loss_scaler_backs_off_and_grows():
    scaler, weight = LossScaler(init_scale=8, scale_window=2), torch.ones(1, requires_grad=True)
    scales = []
    for gradient in [torch.inf, 1.0, 1.0, torch.nan]:
        weight.grad = torch.tensor([gradient])
        scaler.update_scale(scaler.has_overflow([weight]))
        scales.append(scaler.loss_scale)
    assert scales == [4, 4, 8, 4]
    restored = LossScaler()
    restored.load_state_dict(scaler.state_dict())
    assert (restored.loss_scale, restored.cur_iter) == (4, 4)
