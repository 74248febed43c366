import itertools
import math

import pytest
import torch
from op_testing import assert_close, assert_matches, only_on, random_boxes, sample_at, sprinkled, varied_maps

from mmfoundation.ops import BorderAlign, border_align
from mmfoundation.ops._op import OPS

OP = OPS["border_align"]


def by_definition(maps, boxes, steps):
    maxima = []
    for image, own in zip(maps, boxes.tolist(), strict=True):
        for (x1, y1, x2, y2), side in itertools.product(own, range(4)):
            width, height = x2 - x1, y2 - y1
            y, x, dy, dx = [
                (y1, x1, 0, width),
                (y1, x1, height, 0),
                (y2, x2, 0, -width),
                (y2, x2, -height, 0),
            ][side]
            samples = [
                sample_at(image.chunk(4)[side], y + dy * i / steps, x + dx * i / steps)
                for i in range(steps + 1)
            ]
            maxima.append(torch.stack(samples).max(0).values)
    return torch.stack(maxima).view(*boxes.shape, -1).permute(0, 3, 1, 2)


@pytest.mark.parametrize(("channels", "count", "steps"), [(1, 3, 10), (16, 9, 1), (21, 4, 3), (132, 2, 4)])
def test_matches_the_definition(device, channels, count, steps):
    maps = torch.randn(2, 4 * channels, 5, 9, dtype=torch.float64, device=device, requires_grad=True)
    boxes = random_boxes(2 * count, 7, 5).view(2, count, 4).to(maps) - 1.5
    assert_matches(BorderAlign(steps), lambda x, b: by_definition(x, b, steps), maps, boxes)


@pytest.mark.parametrize("channels", [1, 16])
def test_of_equal_samples_the_first_gets_the_gradient(device, channels):
    maps = torch.ones(1, 4 * channels, 3, 3, device=device, requires_grad=True)
    border_align(maps, torch.tensor([[[0.0, 0, 2, 2]]], device=device), 2).sum().backward()
    assert maps.grad[0, ::channels].nonzero().tolist() == [[0, 0, 0], [1, 0, 0], [2, 2, 2], [3, 2, 2]]


def test_a_maximum_has_no_floor_and_passes_nan_on(device):
    maps = torch.tensor([[-math.inf] * 3, [-3e4] * 3, [math.nan, 1, 1], [1, 1, 1]], device=device)
    pooled = border_align(
        maps.view(1, 4, 1, 3).repeat(1, 1, 2, 1), torch.tensor([[[0.5, 0.5, 1.5, 0.5]]], device=device), 1
    )
    assert_close(pooled.flatten(), torch.tensor([-math.inf, -3e4, math.nan, 1]))


@pytest.mark.parametrize("seed", range(16))
def test_matches_the_reference_on_hostile_boxes(device, cuda_kernels, seed):
    maps, count = varied_maps(seed, device, groups=4), [13, 70][seed % 5 == 0]
    boxes = sprinkled(14 * torch.rand(2, count, 4) - 2).to(device)
    assert_matches(OP, OP.reference, maps, boxes if cuda_kernels else boxes.nan_to_num(), 1 + seed % 7)


def test_a_box_that_is_not_finite_is_refused_or_on_cuda_gives_zeros(device, cuda_kernels):
    maps = torch.ones(1, 64, 3, 3, device=device)
    boxes = torch.tensor([[[0.0, 0, 2, 2], [0, 0, math.inf, 2]]], device=device)
    if cuda_kernels:
        assert border_align(maps, boxes, 2).tolist() == [[[[1] * 4, [0] * 4]] * 16]
    else:
        with pytest.raises(ValueError, match="box 1 of image 0 must be finite"):
            border_align(maps, boxes, 2)


@pytest.mark.parametrize(("batch", "channels", "count"), [(2, 16, 0), (0, 16, 3), (2, 0, 3)])
def test_empty_inputs(device, batch, channels, count):
    maps = torch.ones(batch, 4 * channels, 5, 5, device=device, requires_grad=True)
    boxes = torch.ones(batch, count, 4, device=device)
    for function in (border_align, OP.reference):
        pooled = function(maps, boxes, 2)
        assert pooled.shape == (batch, channels, count, 4)
        assert torch.equal(torch.autograd.grad(pooled.sum(), maps)[0], torch.zeros_like(maps))


@only_on("cpu", "simt", "cuda")
@pytest.mark.unsanitized
def test_offsets_past_two_billion_elements(device):
    memory = torch.empty(2**31 + 256, dtype=torch.half, device=device)  # Untouched pages take no memory.
    for strides in [(2**31, 4, 2, 1), (2**31, 1, 128, 64)]:
        maps = memory.as_strided((2, 64, 2, 2), strides)
        maps[0], maps[1] = 1, 2
        assert border_align(maps, torch.zeros(2, 1, 4, device=device), 1).flatten(1).tolist() == [
            [1] * 64,
            [2] * 64,
        ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(input=torch.ones(1, 6, 4, 4)), "multiple of 4, but got 6"),
        (dict(boxes=torch.ones(2, 3, 4)), r"boxes must have the shape \(1, B, 4\), but got \(2, 3, 4\)"),
        (dict(pool_size=0), "pool_size"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        border_align(**dict(input=torch.ones(1, 4, 4, 4), boxes=torch.zeros(1, 3, 4), pool_size=2) | change)
