import functools
import math
import subprocess
import sys

import pytest
import torch
from op_testing import FLOATS, assert_close, assert_matches, only_on, relaid, sprinkled, with_gradients

from mmfoundation.ops import (
    MultiScaleDeformableAttention,
    MultiScaleDeformableAttnFunction,
    multi_scale_deformable_attention,
)
from mmfoundation.ops._op import OPS
from mmfoundation.ops.deformable.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

LEVELS = [(6, 9), (3, 5), (1, 2)]


def arguments(device, levels=LEVELS, batch=2, queries=5, heads=2, channels=8, points=3, dtype=torch.float32):
    shapes = torch.tensor(levels, dtype=torch.long).view(-1, 2)
    pixels = shapes.prod(1)
    samples = batch, queries, heads, len(levels), points
    value = torch.randn(batch, int(pixels.sum()), heads, channels, dtype=dtype)
    tensors = (
        value,
        shapes,
        pixels.cumsum(0) - pixels,
        1.4 * torch.rand(*samples, 2) - 0.2,
        torch.rand(samples),
    )
    return [x.to(device).requires_grad_(x.is_floating_point()) for x in tensors]


def on_grid_sample(value, shapes, starts, locations, weights):
    return multi_scale_deformable_attn_pytorch(value, shapes, locations, weights)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("channels", "points"), [(1, 1), (6, 3), (24, 8), (32, 4), (71, 2), (264, 12)])
def test_matches_grid_sample(device, dtype, channels, points):
    args = arguments(device, queries=3, channels=channels, points=points, dtype=dtype)
    assert_matches(multi_scale_deformable_attention, on_grid_sample, *args)


@pytest.mark.parametrize("seed", range(12))
def test_matches_the_reference_on_hostile_locations(device, seed):
    torch.manual_seed(seed)
    batch, heads, points, levels = torch.randint(1, 5, (4,)).tolist()
    sizes = batch, [1, 17, 35][seed % 3], heads, [4, 9, 16, 32, 40][seed % 5], points
    value, shapes, starts, locations, weights = arguments(
        device, torch.randint(7, (levels, 2)).tolist(), *sizes, FLOATS[seed % 4]
    )
    locations = sprinkled(sprinkled(locations), [0.0, 0.25, 0.5, 1.0, -0.5, 1.5], share=0.3)
    layout = ["gaps", "reversed", "shifted"][seed // 4]
    dtypes = FLOATS[seed % 4], FLOATS[seed // 3], FLOATS[seed // 2 % 4]
    value, locations, weights = (
        relaid(x.detach().to(dtype), layout).requires_grad_()
        for x, dtype in zip((value, locations, weights), dtypes, strict=True)
    )
    args = value, shapes.int(), starts.short(), locations, weights
    assert_matches(OPS["deform_attn"], OPS["deform_attn"].reference, *args)


def test_a_value_that_is_not_finite_reaches_only_the_queries_that_sample_it(device):
    value = torch.tensor([math.nan, math.inf, 2, math.inf], device=device).view(1, 4, 1, 1)
    shapes = torch.tensor([[1, 2], [1, 1], [1, 1]], device=device)
    locations = torch.tensor([[-2, 0.5], [0, 0], [0.5, 3]], device=device).view(1, 1, 1, 3, 1, 2)
    weights = torch.ones(1, 1, 1, 3, 1, device=device)
    leaves = [x.requires_grad_() for x in (value, locations, weights)]
    output = multi_scale_deformable_attention(value, shapes, None, locations, weights)
    grads = [grad.flatten().tolist() for grad in torch.autograd.grad(output, leaves)]
    assert (output.item(), grads) == (0.5, [[0, 0, 0.25, 0], [0, 0, 1, 1, 0, 0], [0, 0.5, 0]])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_locations_are_not_rounded_to_the_values_dtype(device, dtype):
    value = (torch.arange(4096, device=device) % 2).to(dtype).view(1, -1, 1, 1)
    shapes, starts = torch.tensor([[1, 4096]], device=device), torch.tensor([0], device=device)
    locations = torch.tensor([3000.75 / 4096, 0.5], device=device).view(1, 1, 1, 1, 1, 2)
    weights = torch.ones(1, 1, 1, 1, 1, device=device)
    assert (
        MultiScaleDeformableAttnFunction.apply(value, shapes, starts, locations, weights, 64).item() == 0.25
    )


@pytest.mark.parametrize(
    ("shape", "start", "message"),
    [
        ((2, 2), 69, r"spatial_shapes\[2\] is \(2, 2\), which does not fit the 2 keys"),
        ((-1, -2), 69, "does not fit"),
        ((2**32, 2**32), 69, "does not fit"),
        ((2**32 + 1, 2), 69, "does not fit"),
        ((1, 2), 70, r"level_start_index\[2\] must be 69"),
        ((1, 2), -1, "level_start_index"),
        ((1, 2), 2**63 - 1, "level_start_index"),
        ((0, 2), 69, "must add up to the 71 keys of value, but holds 69"),
    ],
)
def test_a_level_that_does_not_fit_is_refused_or_on_cuda_is_zero(device, cuda_kernels, shape, start, message):
    value, shapes, starts, locations, weights = args = arguments(device)
    shapes[2], starts[2] = torch.tensor(shape), start
    if not cuda_kernels:
        with pytest.raises(ValueError, match=message):
            multi_scale_deformable_attention(*args)
        return

    def first_two_levels(value, shapes, starts, locations, weights):
        return on_grid_sample(value[:, :69], LEVELS[:2], None, locations[:, :, :, :2], weights[:, :, :, :2])

    assert_matches(
        multi_scale_deformable_attention, first_two_levels, value, shapes, starts, locations, weights
    )
    assert_matches(OPS["deform_attn"].reference, first_two_levels, *args)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize(
    "sizes",
    [*({name: 0} for name in ("batch", "queries", "heads", "channels", "points")), {"levels": []}],
    ids=str,
)
def test_empty_inputs(device, dtype, sizes):
    args = arguments(device, dtype=dtype, **sizes)
    assert_matches(multi_scale_deformable_attention, OPS["deform_attn"].reference, *args)
    assert not any(x.any() for x in with_gradients(multi_scale_deformable_attention, *args))


@only_on("cpu")
def test_threads_that_share_a_head_do_not_change_a_bit(device, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    args = arguments(device, batch=1, queries=1500, channels=20)
    runs = []
    for threads in (1, 3, 6):
        torch.set_num_threads(threads)
        runs.append(with_gradients(multi_scale_deformable_attention, *args))
    torch.testing.assert_close(runs[1:], runs[:1] * 2, rtol=0, atol=0)


@only_on("cuda")
def test_many_queries_add_to_the_same_pixels(device):
    args = arguments(device, queries=3000, heads=8, channels=32)
    assert_matches(multi_scale_deformable_attention, OPS["deform_attn"].reference, *args)


@only_on("simt", "cuda")
@pytest.mark.unsanitized
def test_more_than_two_billion_elements(device):
    value = torch.empty(1, 4100 * 2048, 2, 128, dtype=torch.half, device=device)
    value[0, -2050:] = 1  # On the CPU, pages that are never touched take no memory.
    locations = torch.tensor([2047 / 2048, 4099 / 4100], device=device).expand(1, 1, 2, 1, 1, 2)
    shapes, weights = torch.tensor([[4100, 2048]], device=device), torch.ones(1, 1, 2, 1, 1, device=device)
    output = multi_scale_deformable_attention(value, shapes, None, locations, weights)
    assert output.flatten().tolist() == [1] * 256


@pytest.mark.parametrize(
    ("position", "shape", "message"),
    [
        (0, (2, 71, 16), r"value must have the shape \(N, keys, heads, channels\)"),
        (2, (2,), r"level_start_index must have the shape \(3\)"),
        (3, (2, 5, 1, 3, 3, 2), r"sampling_locations must have the shape \(2, queries, 2, 3, points, 2\)"),
        (4, (2, 5, 2, 3, 4), r"attention_weights must have the shape \(2, 5, 2, 3, 3\)"),
    ],
)
def test_bad_shapes_are_named(position, shape, message):
    args = arguments("cpu")
    args[position] = args[position].new_zeros(shape)
    with pytest.raises(ValueError, match=message):
        multi_scale_deformable_attention(*args)


@pytest.mark.parametrize(
    ("levels", "starts"),
    [(LEVELS[:1], 0), (LEVELS, [[0, 54, 69]]), (LEVELS, [[0], [54], [69]]), (LEVELS, [0, 54, 69, 71])],
)
def test_takes_the_shapes_that_mmcv_takes(device, levels, starts):
    value, shapes, _, locations, weights = arguments(device, levels)
    starts = torch.tensor(starts, device=device)
    merged = weights.detach().flatten(3).requires_grad_()
    op = OPS["deform_attn"]
    assert_matches(multi_scale_deformable_attention, on_grid_sample, value, shapes, starts, locations, merged)
    expected = on_grid_sample(value, shapes, starts, locations, weights)
    assert_close(multi_scale_deformable_attention(value, shapes, starts, locations, merged), expected)
    for form in (op.reference, op.onnx):
        assert_close(form(value, shapes, starts, locations, weights), expected)


def small_layer(**settings):
    layer = MultiScaleDeformableAttention(12, num_heads=2, num_levels=3, num_points=2, **settings).eval()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return layer


def layer_inputs(device, sides=2):
    inputs = dict(
        query=torch.randn(5, 2, 12),
        value=torch.randn(71, 2, 12),
        query_pos=torch.randn(5, 2, 12),
        key_padding_mask=torch.rand(2, 71) < 0.2,
        reference_points=torch.rand(2, 5, 3, sides),
        spatial_shapes=torch.tensor(LEVELS),
        level_start_index=torch.tensor([0, 54, 69]),
    )
    return {name: tensor.to(device) for name, tensor in inputs.items()}


def by_the_paper(layer, query, value, query_pos, key_padding_mask, reference_points, **_):
    tokens = (query + query_pos).transpose(0, 1)
    values = layer.value_proj(value).transpose(0, 1) * ~key_padding_mask[..., None]
    weights = layer.attention_weights(tokens).view(2, 5, 2, 6).softmax(3).view(2, 5, 2, 3, 2)
    anchors = reference_points.view(2, 5, 1, 3, 1, -1)
    pixel = torch.tensor([[[1 / width, 1 / height]] for height, width in LEVELS])
    step = pixel if anchors.size(-1) == 2 else anchors[..., 2:] / 4
    locations = anchors[..., :2] + step * layer.sampling_offsets(tokens).view(2, 5, 2, 3, 2, 2)
    attended = on_grid_sample(values.view(2, 71, 2, -1), LEVELS, None, locations, weights)
    return query + layer.output_proj(attended).transpose(0, 1)


@only_on("cpu", "cuda")
@pytest.mark.parametrize(("sides", "batch_first", "ratio"), [(2, False, 1), (4, False, 0.5), (2, True, 1)])
def test_the_layer_follows_the_paper(device, sides, batch_first, ratio):
    layer, inputs = small_layer(batch_first=batch_first, value_proj_ratio=ratio), layer_inputs("cpu", sides)
    wanted = with_gradients(lambda *_: by_the_paper(layer, **inputs), *layer.parameters())
    turn = (lambda x: x.transpose(0, 1)) if batch_first else (lambda x: x)
    given = {name: (turn(x) if x.dim() == 3 else x).to(device) for name, x in inputs.items()}
    layer.to(device)
    got = with_gradients(lambda *_: turn(layer(**given, attn_mask=None)), *layer.parameters())
    for pair in zip(got, wanted, strict=True):
        assert_close(*pair)


@only_on("cpu", "cuda")
@pytest.mark.parametrize("sides", [2, 4])
def test_the_layer_runs_in_half_precision(device, sides):
    layer, inputs = small_layer().to(device), layer_inputs(device, sides)
    wanted = layer(**inputs)
    with torch.autocast(device.type, torch.float16):
        assert_close(layer(**inputs), wanted, torch.bfloat16)
    halved = layer.half()(**{name: x.half() if x.is_floating_point() else x for name, x in inputs.items()})
    assert halved.dtype == torch.half
    assert_close(halved, wanted, torch.bfloat16)


@only_on("cuda")
def test_the_layer_never_waits_for_the_device(device, request):
    layer, inputs = small_layer().to(device), layer_inputs(device)
    request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
    torch.cuda.set_sync_debug_mode("error")
    layer(**inputs | {"level_start_index": None}).sum().backward()
    assert layer.sampling_offsets.weight.grad is not None


@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_the_layer_compiles_as_one_graph(device):
    layer, inputs = small_layer().to(device), layer_inputs(device)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_close(compiled(**inputs), layer(**inputs))


def test_the_layer_starts_with_a_direction_for_each_head():
    layer = MultiScaleDeformableAttention(16, num_heads=8, num_levels=2, num_points=3)
    compass = torch.tensor([[1.0, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]])
    rays = torch.stack([compass, 2 * compass, 3 * compass], 1)
    assert_close(layer.sampling_offsets.bias.view(8, 2, 3, 2), torch.stack([rays, rays], 1))
    nonzero = {name for name, tensor in layer.state_dict().items() if tensor.any()}
    assert nonzero == {"sampling_offsets.bias", "value_proj.weight", "output_proj.weight"}
    assert layer.is_init


def test_the_layer_names_what_is_wrong():
    layer, inputs = small_layer(), layer_inputs("cpu")
    with pytest.raises(ValueError, match="num_heads must divide"):
        MultiScaleDeformableAttention(10, 4)
    with pytest.raises(TypeError, match="needs reference_points"):
        layer(inputs["query"])
    with pytest.raises(ValueError, match=r"reference_points must have the shape \(N, L, 3, 2 or 4\)"):
        layer(**layer_inputs("cpu", sides=3))
    with pytest.raises(ValueError, match="must add up to the 72 keys"):
        layer(**inputs | dict(value=torch.ones(72, 2, 12), key_padding_mask=None))
    with pytest.warns(DeprecationWarning, match="identity"):
        assert_close(layer(**inputs, residual=inputs["query"] + 1), layer(**inputs) + 1)


@pytest.mark.unsanitized
def test_a_config_finds_the_layer_without_importing_the_ops():
    script = (
        "import mmcv.cnn.bricks.transformer as bricks\n"
        "layer = bricks.build_attention(dict(type='MultiScaleDeformableAttention'))\n"
        "assert type(layer) is bricks.MultiScaleDeformableAttention"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
