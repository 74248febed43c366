"""The raw kernels, called as forks' own autograd functions call them."""

import importlib.util

import pytest
import torch
from mmcv.utils import ext_loader
from torch.testing import assert_close

from mmfoundation.compat.stand_ins import deformable_attention
from mmfoundation.ops.deformable.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

ext = ext_loader.load_ext("_ext", ["ms_deform_attn_forward", "ms_deform_attn_backward", "knn_forward"])


def problem(dtype=torch.float32):
    """The five arguments, the output, a gradient for it, and those of the arguments by `grid_sample`."""
    torch.manual_seed(0)
    shapes, starts = torch.tensor([[3, 4], [2, 2]]), torch.tensor([0, 12])
    leaves = torch.randn(2, 16, 2, 8), torch.rand(2, 5, 2, 2, 3, 2), torch.rand(2, 5, 2, 2, 3)
    value, locations, weights = leaves = [leaf.to(dtype).requires_grad_() for leaf in leaves]
    output = multi_scale_deformable_attn_pytorch(value, shapes, locations, weights)
    grad = torch.randn_like(output)
    return (
        [value, shapes, starts, locations, weights],
        output,
        grad,
        torch.autograd.grad(output, leaves, grad),
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16], ids=str)
def test_deformable_detrs_functions(dtype):
    args, output, grad, grads = problem(dtype)
    got = [
        deformable_attention.ms_deform_attn_forward(*args, 64),
        *deformable_attention.ms_deform_attn_backward(*args, grad.mT.contiguous().mT, 64),
    ]
    assert_close(got, [output, *grads], **({"atol": 0.02, "rtol": 0.01} if dtype == torch.float16 else {}))
    assert not any(each.requires_grad for each in got)


def test_mmcvs_functions_take_keywords_and_fill_the_buffers():
    args, output, grad, grads = problem()
    names = "value value_spatial_shapes value_level_start_index sampling_locations attention_weights"
    named = dict(zip(names.split(), args, strict=True), im2col_step=64)
    assert_close(ext.ms_deform_attn_forward(**named), output)
    buffers = [torch.ones_like(each) for each in grads]
    named_buffers = dict(zip(["grad_value", "grad_sampling_loc", "grad_attn_weight"], buffers, strict=True))
    assert ext.ms_deform_attn_backward(**named, grad_output=grad, **named_buffers) is None
    assert_close(buffers, [grads[0] + 1, *grads[1:]])


@pytest.mark.parametrize(
    ("position", "name"), [(4, "attention_weights"), (5, "grad_output"), (8, "grad_attn")]
)
def test_a_wrong_shape_is_named_and_nothing_is_written(position, name):
    args, _, grad, grads = problem()
    args += [grad, *map(torch.zeros_like, grads)]
    args[position] = args[position][:1]
    with pytest.raises(ValueError, match=f"^{name}.* must have the shape"):
        ext.ms_deform_attn_backward(*args, im2col_step=64)
    assert not args[6].any()


def test_another_kernel_fails_only_when_called():
    import mmcv._ext

    assert ext is mmcv._ext
    assert importlib.util.find_spec("mmcv._ext").loader  # which is how mmengine asks whether there are ops
    assert ext_loader.check_ops_exist()
    with pytest.raises(NotImplementedError, match=r"^knn_forward is not provided"):
        ext.knn_forward(torch.zeros(1), b=1)
