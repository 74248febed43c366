"""Helpers for the ops' tests."""

import pytest
import torch

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}
HOSTILE = [float("nan"), float("inf"), -float("inf"), 1e30, -1e30, 3e9, -3e9, 1e5, -1e5, 0.0, -0.0, 1e-30]


def only_on(*backends):
    """Narrow the `device` fixture, for a test that is slow or means nothing elsewhere."""
    params = [pytest.param(name, marks=pytest.mark.cuda) if name == "cuda" else name for name in backends]
    return pytest.mark.parametrize("backend", params, indirect=True)


def assert_close(got, wanted, dtype=None):
    """Equal within the rounding of `dtype`, at the scale of the largest finite value."""
    tolerance = TOLERANCE[dtype or got.dtype]
    wanted = wanted.detach().cpu().double()
    scale = max(
        [1.0, *wanted.nan_to_num(0, 0, 0).abs().flatten().topk(min(wanted.numel(), 1)).values.tolist()]
    )
    torch.testing.assert_close(
        got.detach().cpu().double(), wanted, rtol=0, atol=tolerance * scale, equal_nan=True
    )


def with_gradients(function, *args):
    """The output, then its gradient for each argument that requires one, under fixed uneven weights."""
    output = function(*args)
    weights = (torch.arange(output.numel(), device=output.device) * 7 % 11 / 4 - 1).view(output.shape)
    leaves = [arg for arg in args if torch.is_tensor(arg) and arg.requires_grad]
    return [output, *torch.autograd.grad(output, leaves, weights.to(output.dtype))]


def assert_matches(function, oracle, *args):
    """Compare outputs and gradients with those of `oracle`, which runs on the CPU."""
    on_cpu = [a.detach().cpu().requires_grad_(a.requires_grad) if torch.is_tensor(a) else a for a in args]
    results = with_gradients(function, *args)
    for got, wanted in zip(results, with_gradients(oracle, *on_cpu), strict=True):
        assert got.dtype == wanted.dtype
        assert_close(got, wanted, max(got.dtype, results[0].dtype, key=TOLERANCE.get))


def relaid(tensor, layout):
    """The same values under other strides: "reversed" dimensions, "gaps", "shifted" or "channels_last"."""
    if layout == "reversed":
        order = list(reversed(range(tensor.dim())))
        return tensor.permute(order).contiguous().permute(order)
    if layout == "gaps":
        return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]
    if layout == "shifted":  # Contiguous, but not aligned to a vector.
        return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def sprinkled(tensor, values=HOSTILE, share=0.1):
    """A copy in which some elements are replaced by `values`."""
    picks = torch.tensor(values)[torch.randint(len(values), tensor.shape)].to(tensor)
    return torch.where((torch.rand(tensor.shape) < share).to(tensor.device), picks, tensor)


def random_boxes(count, extent=100.0, largest=40.0):
    corners = extent * torch.rand(count, 2)
    return torch.cat([corners, corners + largest * torch.rand(count, 2)], 1)


def random_rois(count, batch, extent=40.0, largest=30.0):
    return torch.cat([torch.randint(batch, (count, 1)), random_boxes(count, extent, largest) - extent / 5], 1)


def hostile_rois(cuda_kernels):
    """RoIs on two small images: some inverted, some absurd, and where the kernels allow it, some bad."""
    rois = random_rois(12, 2, 16, 12)
    rois[:3] = rois[:3, [0, 3, 4, 1, 2]]
    if cuda_kernels:
        return sprinkled(rois)
    rois[:, 1:] = sprinkled(rois[:, 1:]).nan_to_num()
    return rois


def varied_maps(seed, device, groups=1):
    """Two small images, whose channels, size, dtype and layout all change with the seed."""
    torch.manual_seed(seed)
    shape = 2, groups * [2, 20, 32][seed % 3], *torch.randint(1, 14, (2,)).tolist()
    maps = torch.randn(shape).to(device, FLOATS[seed % 4])
    return relaid(maps, ["gaps", "channels_last", "shifted"][seed // 6 % 3]).requires_grad_()


def sample_at(image, y, x):
    """One bilinear sample of a (C, H, W) image. Up to a pixel outside, the edge's value holds."""
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return image.new_zeros(len(image))
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    top, left = (int(torch.as_tensor(position).detach()) for position in (y, x))
    upper, lower = image[:, top], image[:, min(top + 1, height - 1)]
    row = upper + (y - top) * (lower - upper)
    return row[:, left] + (x - left) * (row[:, min(left + 1, width - 1)] - row[:, left])
