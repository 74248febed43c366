"""roi_align_rotated, riroi_align_rotated and rotated_feature_align."""

import cmath
import functools
import itertools
import math

import pytest
import torch
import torchvision
from op_testing import assert_close, assert_matches, only_on, random_rois, sample_at, sprinkled, varied_maps

from mmfoundation.ops import (
    RiRoIAlignRotated,
    RoIAlignRotated,
    riroi_align_rotated,
    roi_align_rotated,
    rotated_feature_align,
)
from mmfoundation.ops._op import OPS


def rotated_rois(count, batch=2):
    boxes = torch.rand(count, 5) * torch.tensor([16, 16, 12, 12, 20]) - torch.tensor([2, 2, 0, 0, 10])
    return torch.cat([torch.randint(batch, (count, 1)), boxes], 1)


def doubles(device, *shape):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def pool_by_complex_numbers(maps, rois, clockwise):
    """2 x 3 bins of 2 x 2 samples. As x + iy, a positive phase turns clockwise in the image."""
    samples = [
        sample_at(maps[int(image)], point.imag - 0.5, point.real - 0.5)
        for image, x, y, width, height, angle in rois.tolist()
        for v, u in itertools.product([-3 / 8, -1 / 8, 1 / 8, 3 / 8], [k / 12 for k in range(-5, 6, 2)])
        for point in [
            complex(x, y) + complex(u * width, v * height) * cmath.rect(1, angle if clockwise else -angle)
        ]
    ]
    return torch.stack(samples).view(len(rois), 2, 2, 3, 2, -1).mean((2, 4)).permute(0, 3, 1, 2)


@pytest.mark.parametrize(("channels", "clockwise"), [(3, False), (21, True), (132, False)])
def test_pooling_matches_complex_arithmetic(device, channels, clockwise):
    maps = doubles(device, 2, channels, 9, 11)
    oracle = lambda x, r: pool_by_complex_numbers(x, r, clockwise)  # noqa: E731
    assert_matches(RoIAlignRotated((2, 3), 1, 2, clockwise=clockwise), oracle, maps, rotated_rois(4).to(maps))


@pytest.mark.parametrize(("size", "ratio", "aligned"), [(7, 0, True), ((9, 8), 2, False), (1, 0, True)])
@pytest.mark.parametrize("quarters", [0, 1, 2])
def test_quarter_turns_match_torchvision(device, size, ratio, aligned, quarters):
    maps = doubles(device, 2, 16, 19, 23)
    upright = random_rois(5, 2).double() + torch.tensor([0, -20, 0, 20, 2])  # Some reach far past the map.
    sides = (upright[:, 3:] - upright[:, 1:3]).roll(quarters, 1)
    angles = torch.full_like(upright[:, :1], quarters * math.pi / 2)
    rois = torch.cat([upright[:, :1], (upright[:, 3:] + upright[:, 1:3]) / 2, sides, angles], 1)
    bins = size[::-1] if quarters == 1 and isinstance(size, tuple) else size
    assert_matches(
        lambda x: roi_align_rotated(x, rois.to(device), size, 0.7, ratio, aligned, clockwise=True),
        lambda x: torchvision.ops.roi_align(x, upright, bins, 0.7, ratio, aligned).rot90(quarters, (2, 3)),
        maps,
    )


@pytest.mark.parametrize("seed", range(18))
def test_pooling_matches_the_reference_on_hostile_rois(device, cuda_kernels, seed):
    maps, rois = varied_maps(seed, device), rotated_rois(10)
    rois[:2, 3:5] *= torch.tensor([[-1, 1], [-1, -1]])
    rois[2, 3:5] *= 30
    if cuda_kernels:
        rois = sprinkled(rois)
    else:
        rois[:, 1:] = sprinkled(rois[:, 1:]).nan_to_num()
    settings = 3, 2, 0.8, [0, 0, 1, 3, 18][seed % 5], seed // 4 % 2 == 0, seed % 7 < 4
    op = OPS["roi_align_rotated"]
    assert_matches(op, op.reference, maps, rois.to(device), *settings)


@pytest.mark.parametrize("pool", [roi_align_rotated, riroi_align_rotated])
@pytest.mark.parametrize("row", [[1, 1, 1, 1, 1, 0], [-1, 1, 1, 1, 1, 0], [0, 1, 1, 1, 1, math.nan]])
def test_a_bad_roi_is_refused_or_on_cuda_gives_zeros(device, cuda_kernels, pool, row):
    maps, rois = (
        torch.ones(1, 16, 3, 3, device=device),
        torch.tensor([[0.0, 1, 1, 1, 1, 2], row], device=device),
    )
    if cuda_kernels:
        assert pool(maps, rois, 1, 1)[:, :, 0, 0].round().tolist() == [[1] * 16, [0] * 16]
    else:
        with pytest.raises(ValueError, match=r"roi 1 (has the batch index|must be finite)"):
            pool(maps, rois, 1, 1)


def test_a_diverged_roi_costs_no_more_than_the_map_and_an_inverted_one_is_zero(device):
    rois = torch.tensor([[0, 4, 4, 1e5, 1e5, 0.7], [0, 4, 4, -3, -3, 0.7]], device=device)
    pooled = roi_align_rotated(torch.ones(1, 1, 9, 9, device=device), rois, 7, 1)
    assert pooled[0, 0, 3, 3].item() == pytest.approx((10 / 14286) ** 2, rel=0.05)
    assert pooled.count_nonzero() == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_coordinates_are_not_rounded_to_the_features_dtype(device, dtype):
    maps = (torch.arange(4000, device=device) % 2).to(dtype).view(1, 1, 1, -1)
    rois = torch.tensor([[0, 3000.75, 0.5, 1, 1, 0]], device=device)
    assert roi_align_rotated(maps, rois, 1, 1).item() == 0.25
    boxes = torch.tensor([0, 3000.25, 1, 1, 0], device=device).expand(4000, 5)
    assert rotated_feature_align(maps, boxes, 1)[0, 0, 0, :2].tolist() == [0.25, 1.25]


@pytest.mark.parametrize(("batch", "channels", "count"), [(2, 16, 0), (0, 16, 0), (2, 0, 3)])
def test_empty_inputs(device, batch, channels, count):
    maps = torch.ones(batch, channels, 5, 5, device=device, requires_grad=True)
    pooled = riroi_align_rotated(maps, rotated_rois(count).to(device), (2, 3), 1)
    assert pooled.shape == (count, channels, 2, 3)
    assert torch.equal(torch.autograd.grad(pooled.sum(), maps)[0], torch.zeros_like(maps))
    refined = rotated_feature_align(maps, torch.ones(batch * 25, 5, device=device))
    assert refined.shape == torch.autograd.grad(refined.sum(), maps)[0].shape == maps.shape


@only_on("cpu", "simt", "cuda")
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.unsanitized
def test_more_than_two_billion_elements(device, memory_format):
    maps = torch.empty(33, 64, 1024, 1024, dtype=torch.half, device=device, memory_format=memory_format)
    maps[32, :, :6, :6] = 1  # On the CPU, pages that are never touched take no memory.
    rois = torch.tensor([[32.0, 3, 3, 2, 2, 1]], device=device)
    assert roi_align_rotated(maps, rois, 1, 1).flatten().tolist() == [1] * 64


@only_on("cpu")
def test_thread_count_does_not_change_a_bit(device, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    maps, rois, runs = torch.randn(2, 40, 12, 12, requires_grad=True), rotated_rois(50), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        pooled = riroi_align_rotated(maps, rois, 3, 1)
        runs.append((pooled, torch.autograd.grad(pooled.square().sum(), maps)))
    torch.testing.assert_close(*runs, rtol=0, atol=0)


@pytest.mark.parametrize(("orientations", "groups", "clockwise"), [(8, 9, True), (3, 2, False), (1, 4, True)])
def test_orientations_turn_with_the_angle(device, orientations, groups, clockwise):
    def oracle(maps, rois):
        turned = []
        for bins, angle in zip(
            roi_align_rotated(maps, rois, 3, 0.9, 2, False, clockwise), rois[:, 5], strict=True
        ):
            whole, fraction = divmod(angle.item() / math.tau * orientations, 1)
            bins = bins.view(groups, orientations, 3, 3).roll(int(whole), 1)
            turned.append((bins + fraction * (bins.roll(-1, 1) - bins)).flatten(0, 1))
        return torch.stack(turned)

    maps = doubles(device, 2, groups * orientations, 9, 11)
    assert_matches(
        RiRoIAlignRotated(3, 0.9, 2, orientations, clockwise), oracle, maps, rotated_rois(9).to(maps)
    )


@pytest.mark.parametrize("steps", [-4, -2, -1, 0, 1, 2, 4])
def test_a_whole_step_in_float32_only_rolls_the_orientations(device, steps):
    maps = torch.arange(8.0, device=device).view(1, 8, 1, 1).expand(1, 8, 5, 5)
    rois = torch.tensor([[0, 2, 2, 1, 1, steps * math.pi / 4]], device=device)
    assert_close(riroi_align_rotated(maps, rois, 1, 1).flatten(), torch.arange(8.0).roll(steps))


def test_turning_matches_the_reference_on_hostile_angles(device):
    op, rois = OPS["riroi_turn_orientations"], sprinkled(rotated_rois(60), share=0.8).to(device)
    assert_matches(op, op.reference, torch.randn(60, 12, 3, 4, device=device, requires_grad=True), rois, 6)


@pytest.mark.parametrize(
    ("channels", "points", "shape"), [(3, 5, (-1, 5)), (20, 1, (2, -1, 5)), (132, 5, (2, 3, 4, 5))]
)
def test_refinement_matches_complex_arithmetic(device, channels, points, shape):
    def oracle(maps, boxes):
        sums = []
        for i, (y, x, width, height, angle) in enumerate(boxes.view(-1, 5).tolist()):
            corners = [complex(u, v) / 2 for u in (-width, width) for v in (-height, height)]
            places = [(complex(x, y) + each * cmath.rect(1, angle)) / 4 for each in [0, *corners][:points]]
            sums.append(sum(sample_at(maps[i // 12], place.imag, place.real) for place in places))
        return maps + torch.stack(sums).view(2, 3, 4, -1).permute(0, 3, 1, 2)

    maps = doubles(device, 2, channels, 3, 4)
    boxes = rotated_rois(24)[:, 1:].to(maps).reshape(shape)
    assert_matches(lambda x, b: rotated_feature_align(x, b, 0.25, points), oracle, maps, boxes)


@pytest.mark.parametrize("seed", range(18))
def test_refinement_matches_the_reference_on_hostile_boxes(device, seed):
    maps = varied_maps(seed, device)
    if seed == 1:  # Wider than a tile.
        maps = torch.randn(2, 16, 3, 70, device=device, requires_grad=True)
    boxes = sprinkled(12 * torch.rand(2, *maps.shape[2:], 5)).to(device)
    op = OPS["rotated_feature_align"]
    assert_matches(op, op.reference, maps, boxes, 0.8, seed % 5 < 3)


@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_the_public_functions_compile(device):
    def model(maps, boxes, rois):
        return riroi_align_rotated(rotated_feature_align(maps, boxes, 0.5), rois, 3, 0.5, 2)

    args = doubles(device, 2, 8, 4, 5), torch.rand(40, 5, device=device), rotated_rois(3).to(device)
    assert_matches(torch.compile(model, fullgraph=True, backend="aot_eager"), model, *args)


def test_the_layers_keep_their_settings():
    with pytest.warns(DeprecationWarning, match="output_size|sampling_ratio"):
        layer = RoIAlignRotated(out_size=7, spatial_scale=1, sample_num=2)
    assert repr(layer).startswith("RoIAlignRotated(output_size=(7, 7), spatial_scale=1.0, sampling_ratio=2,")
    assert repr(RiRoIAlignRotated(7, 1)).startswith("RiRoIAlignRotated(out_size=7, spatial_scale=1.0,")


MAPS, ROIS = torch.ones(1, 6, 2, 4), torch.zeros(1, 6)


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        (
            roi_align_rotated,
            (MAPS, ROIS[:, :5], 2, 1),
            r"rois must have the shape \(R, 6\), but got \(1, 5\)",
        ),
        (roi_align_rotated, (MAPS, ROIS, 0, 1), "output_size"),
        (roi_align_rotated, (MAPS, ROIS, 2, 1, 10**6), "sampling_ratio"),
        (
            roi_align_rotated,
            (torch.ones(()).expand(1, 1, 2**16, 2**15), ROIS, 2, 1),
            "height times the width",
        ),
        (riroi_align_rotated, (MAPS, ROIS, 2, 1), "multiple of 8 channels.*but has 6"),
        (riroi_align_rotated, (MAPS, ROIS, 2, 1, 0, 0), "num_orientations"),
        (
            rotated_feature_align,
            (MAPS, torch.ones(1, 4, 2, 5)),
            r"best_rbboxes must have the shape \(1, 2, 4, 5\)",
        ),
        (rotated_feature_align, (MAPS, torch.ones(7, 5)), r"best_rbboxes must have the shape \(8, 5\)"),
        (rotated_feature_align, (MAPS, torch.ones(8, 5), math.nan), "spatial_scale"),
        (rotated_feature_align, (MAPS, torch.ones(8, 5), 1, 4), "points must be one of 1, 5, but got 4"),
    ],
)
def test_bad_arguments_are_named(function, args, message):
    with pytest.raises(ValueError, match=message):
        function(*args)
