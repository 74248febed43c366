import functools
import itertools
import math

import pytest
import torch
from op_testing import (
    assert_close,
    assert_matches,
    hostile_rois,
    only_on,
    random_rois,
    sample_at,
    sprinkled,
    varied_maps,
    with_gradients,
)

from mmfoundation.ops import (
    DeformRoIPool,
    DeformRoIPoolPack,
    ModulatedDeformRoIPoolPack,
    deform_roi_pool,
    roi_align,
)
from mmfoundation.ops._op import OPS

OP = OPS["deform_roi_pool"]


def by_definition(maps, rois, offset, scale, ratio, gamma):
    def positions(low, high, index, bins, move):
        length = (high - low) * scale
        samples = ratio or math.ceil(length / bins)
        start = low * scale - 0.5 + gamma * length * move
        return [start + (index + (i + 0.5) / samples) * length / bins for i in range(samples)]

    count, _, height, width = offset.shape
    bins = []
    for r, y, x in itertools.product(range(count), range(height), range(width)):
        image, x1, y1, x2, y2 = rois[r].tolist()
        ys, xs = (
            positions(y1, y2, y, height, offset[r, 1, y, x]),
            positions(x1, x2, x, width, offset[r, 0, y, x]),
        )
        bins.append(
            torch.stack([sample_at(maps[int(image)], *yx) for yx in itertools.product(ys, xs)]).mean(0)
        )
    return torch.stack(bins).view(count, height, width, -1).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("channels", "size", "ratio"),
    [(1, (2, 2), 0), (16, (1, 2), 3), (21, (3, 2), 2), (132, (8, 2), 1), (20, (1, 9), 0)],
)
def test_matches_the_definition(device, channels, size, ratio):
    maps = torch.randn(3, channels, 7, 9, dtype=torch.float64, device=device, requires_grad=True)
    offset = torch.randn(4, 2, *size).to(maps).requires_grad_()
    oracle = lambda *tensors: by_definition(*tensors, 0.7, ratio, 0.2)  # noqa: E731
    assert_matches(
        DeformRoIPool(size, 0.7, ratio, 0.2), oracle, maps, random_rois(4, 2, 9, 8).to(maps), offset
    )


@pytest.mark.parametrize("channels", [1, 16])
def test_samples_on_whole_pixels_take_the_slope_to_the_next(device, channels):
    maps = torch.randn(1, channels, 4, 4, device=device, requires_grad=True)
    tensors = (
        maps,
        torch.tensor([[0.0, -1, -1, 5, 5]], device=device),
        maps.new_zeros(1, 2, 3, 3).requires_grad_(),
    )
    assert_matches(DeformRoIPool(3), lambda *tensors: by_definition(*tensors, 1, 0, 0.1), *tensors)
    assert_matches(OP, OP.reference, *tensors, 3, 3, 1.0, 0, 0.1)


def test_bins_wider_than_the_listed_taps(device):
    maps = torch.randn(1, 16, 50, 70, device=device).contiguous(memory_format=torch.channels_last)
    rois = torch.tensor([[0, -30.0, 2, 90, 45], [0, 3, 3, 9, 49]], device=device)
    offset = torch.randn(2, 2, 2, 2, device=device, requires_grad=True)
    assert_matches(OP, OP.reference, maps.requires_grad_(), rois, offset, 2, 2, 1.0, 0, 0.1)


@pytest.mark.parametrize("seed", range(16))
def test_matches_the_reference_on_hostile_rois_and_offsets(device, cuda_kernels, seed):
    maps, rois = varied_maps(seed, device), hostile_rois(cuda_kernels).to(device)
    offset = sprinkled(torch.randn(12, 2, 2, 2)).to(device, maps.dtype if seed % 5 < 2 else None)
    assert_matches(
        OP, OP.reference, maps, rois, offset.requires_grad_(), 2, 2, 0.8, [0, 1, 3, 20, 2][seed % 5], 0.1
    )


@only_on("cpu")
def test_the_offsets_gradient_does_not_depend_on_the_thread_count(device, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    maps, offset = torch.randn(1, 80, 30, 30), torch.randn(300, 2, 2, 2, requires_grad=True)
    rois, runs = random_rois(300, 1), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        runs.append(with_gradients(DeformRoIPool(2), maps.requires_grad_(), rois, offset))
    torch.testing.assert_close(*runs, rtol=0, atol=0)


@pytest.mark.parametrize("offset", [None, torch.zeros(0), torch.zeros(5, 2, 3, 3)])
def test_without_offsets_it_is_roi_align(offset):
    maps, rois = torch.randn(2, 8, 20, 20), random_rois(5, 2)
    assert torch.equal(deform_roi_pool(maps, rois, offset, 3, 0.5, 2), roi_align(maps, rois, 3, 0.5, 2))


@pytest.mark.parametrize(("pack", "weight"), [(DeformRoIPoolPack, 1), (ModulatedDeformRoIPoolPack, 0.5)])
@pytest.mark.parametrize("count", [0, 5])
def test_a_new_pack_moves_nothing_and_learns(pack, weight, count):
    maps, rois = torch.randn(2, 8, 20, 20), random_rois(count, 2)
    layer = pack((2, 3), 8, 16, spatial_scale=0.5)
    pooled = layer(maps, rois)
    assert_close(pooled, weight * roi_align(maps, rois, (2, 3), 0.5))
    pooled.sum().backward()
    assert all(parameter.grad is not None for parameter in layer.parameters())
    assert layer.offset_fc[4].weight.grad.any() == (count > 0)


@pytest.mark.unsanitized
def test_a_pack_compiles_as_one_graph_and_runs_under_autocast():
    layer, maps = ModulatedDeformRoIPoolPack(2, 8, 16), torch.randn(2, 8, 20, 20)
    torch.nn.init.normal_(layer.offset_fc[4].bias)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="eager")
    for rois in (random_rois(3, 2), random_rois(6, 2)):
        wanted = layer(maps, rois)
        assert_close(compiled(maps, rois), wanted)
        with torch.autocast("cpu", torch.bfloat16):
            assert_close(layer(maps, rois), wanted, torch.bfloat16)


def test_a_pack_loads_and_follows_mmcvs_weights():
    shapes = {
        "offset_fc.0": (7, 24),
        "offset_fc.2": (7, 7),
        "offset_fc.4": (12, 7),
        "mask_fc.0": (7, 24),
        "mask_fc.2": (6, 7),
    }
    state = {f"{name}.weight": torch.randn(shape) / 3 for name, shape in shapes.items()}
    state |= {f"{name}.bias": torch.randn(shape[0]) for name, shape in shapes.items()}
    layer = ModulatedDeformRoIPoolPack((2, 3), 4, 7, 0.5, 2, 0.3)
    layer.load_state_dict(state)

    def linear(name, x):
        return x @ state[f"{name}.weight"].T + state[f"{name}.bias"]

    maps, rois = torch.randn(2, 4, 20, 20), random_rois(3, 2)
    features = roi_align(maps, rois, (2, 3), 0.5, 2).flatten(1)
    offset = linear("offset_fc.4", linear("offset_fc.2", linear("offset_fc.0", features).relu()).relu())
    mask = linear("mask_fc.2", linear("mask_fc.0", features).relu()).sigmoid().view(3, 1, 2, 3)
    assert_close(layer(maps, rois), by_definition(maps, rois, offset.view(3, 2, 2, 3), 0.5, 2, 0.3) * mask)
    with pytest.raises(ValueError, match=r"input must have the shape \(N, 4, H, W\)"):
        layer(maps[:, :3], rois)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            dict(offset=torch.ones(1, 2, 3, 2)),
            r"offset must have the shape \(1, 2, 2, 2\), but got \(1, 2, 3, 2\)",
        ),
        (dict(gamma=math.nan), "gamma"),
        (dict(sampling_ratio=10**6), "sampling_ratio"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = dict(
        input=torch.ones(1, 1, 4, 4), rois=torch.zeros(1, 5), offset=torch.ones(1, 2, 2, 2), output_size=2
    )
    with pytest.raises(ValueError, match=message):
        deform_roi_pool(**good | change)
