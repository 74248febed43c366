"""What forks import from inside the modules of mmcv's ops."""

from importlib import import_module

import pytest
import shapely
import torch
import torchvision
from mmcv.ops.diff_iou_rotated import box2corners, oriented_box_intersection_2d
from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch
from mmcv.ops.nms import NMSop, SoftNMSop
from mmcv.ops.point_sample import (
    bilinear_grid_sample,
    denormalize,
    generate_grid,
    get_shape_from_feature_map,
    normalize,
)
from torch.nn import functional as F
from torch.testing import assert_close

from mmfoundation import ops

ROIS = torch.tensor([[0, 1.0, 2, 9, 8], [1, 0, 0, 11, 6]])
TURNED = torch.tensor([[0, 6.0, 5, 7, 4, 0.4]])
LABELS = torch.tensor([0, 2, 1, 2, 0, 1])
BOXES = torch.tensor([[0, 0, 4, 4.0], [0, 0, 4, 5], [9, 9, 10, 10]])
SCORES = torch.tensor([0.5, 0.9, 0.05])
MAPS, MASKS = (2, 8, 6, 6), torch.linspace(0, 1, 2 * 9 * 144).view(2, 9, 12, 12)
BORDERS = torch.tensor([0.5, 1, 4, 5]).expand(2, 36, 4)
SHIFTS = torch.linspace(-1, 1, 16).view(2, 2, 2, 2)
ANCHORS = torch.tensor([3.0, 2, 2, 2, 0.3]).expand(2, 6, 6, 5)
CURVES, OTHER = torch.arange(17.0)[None], torch.linspace(-1, 1, 576).view(MAPS)
TURNS = torch.tensor([1, 1], dtype=torch.int32).view(1, 1, 1, 2)


def softmax_focal(x):
    chosen = x.softmax(1)[range(6), LABELS]
    return (-0.3 * (1 - chosen) ** 1.5 * chosen.log()).sum()


# The function, its input's shape, the further arguments in mmcv's order, and the same in other words.
FUNCTIONS = [
    (
        "roi_align.RoIAlignFunction",
        MAPS,
        (ROIS, (2, 3), 0.5, 2, "avg", False),
        lambda x: torchvision.ops.roi_align(x, ROIS, (2, 3), 0.5, 2, aligned=False),
    ),
    (
        "focal_loss.SigmoidFocalLossFunction",
        (6, 3),
        (LABELS, 1.5, 0.3, None, "sum"),
        lambda x: torchvision.ops.sigmoid_focal_loss(x, F.one_hot(LABELS).float(), 0.3, 1.5, "sum"),
    ),
    ("focal_loss.SoftmaxFocalLossFunction", (6, 3), (LABELS, 1.5, 0.3, None, "sum"), softmax_focal),
    ("corner_pool.TopPoolFunction", MAPS, (), lambda x: x.flip(2).cummax(2)[0].flip(2)),
    ("corner_pool.BottomPoolFunction", MAPS, (), lambda x: x.cummax(2)[0]),
    ("corner_pool.LeftPoolFunction", MAPS, (), lambda x: x.flip(3).cummax(3)[0].flip(3)),
    ("corner_pool.RightPoolFunction", MAPS, (), lambda x: x.cummax(3)[0]),
    ("roi_pool.RoIPoolFunction", MAPS, (ROIS, 2, 0.5), lambda x: ops.RoIPool(2, spatial_scale=0.5)(x, ROIS)),
    (
        "roi_align_rotated.RoIAlignRotatedFunction",
        MAPS,
        (TURNED, 2, 0.5, 2, False, True),
        lambda x: ops.RoIAlignRotated(2, 0.5, sampling_ratio=2, aligned=False, clockwise=True)(x, TURNED),
    ),
    (
        "riroi_align_rotated.RiRoIAlignRotatedFunction",
        MAPS,
        (TURNED, 2, 0.5, 2, 4, True),
        lambda x: ops.RiRoIAlignRotated(2, 0.5, num_samples=2, num_orientations=4, clockwise=True)(x, TURNED),
    ),
    (
        "deform_roi_pool.DeformRoIPoolFunction",
        MAPS,
        (ROIS, SHIFTS, 2, 0.5, 2, 0.3),
        lambda x: ops.DeformRoIPool(2, spatial_scale=0.5, sampling_ratio=2, gamma=0.3)(x, ROIS, SHIFTS),
    ),
    ("border_align.BorderAlignFunction", MAPS, (BORDERS, 3), lambda x: ops.BorderAlign(3)(x, BORDERS)),
    ("carafe.CARAFEFunction", MAPS, (MASKS, 3, 1, 2), lambda x: ops.CARAFE(3, 1, 2)(x, MASKS)),
    ("carafe.CARAFENaiveFunction", MAPS, (MASKS, 3, 1, 2), lambda x: ops.CARAFE(3, 1, 2)(x, MASKS)),
    ("prroi_pool.PrRoIPoolFunction", MAPS, (ROIS, 2, 0.5), lambda x: ops.PrRoIPool(2, 0.5)(x, ROIS)),
    (
        "bezier_align.BezierAlignFunction",
        MAPS,
        (CURVES, 2, 0.5, 1),
        lambda x: ops.BezierAlign(2, 0.5, 1)(x, CURVES),
    ),
    ("correlation.CorrelationFunction", MAPS, (OTHER, 3), lambda x: ops.Correlation(3, padding=1)(x, OTHER)),
    (
        "tin_shift.TINShiftFunction",
        MAPS,
        (torch.ones(2, 1).int(),),
        lambda x: torch.cat([0 * x[:, :1], x[:, :-1]], 1),
    ),
    ("psa_mask.PSAMaskFunction", (1, 9, 4, 4), (1, (3, 3)), ops.PSAMask("distribute", 3)),
    (
        "rotated_feature_align.RotatedFeatureAlignFunction",
        MAPS,
        (ANCHORS, 0.5, 5),
        lambda x: ops.rotated_feature_align(x, ANCHORS, spatial_scale=0.5, points=5),
    ),
    (
        "active_rotated_filter.ActiveRotatedFilterFunction",
        (2, 3, 1, 1, 1),
        (TURNS,),
        lambda x: x[:, :, 0].repeat_interleave(2, 0),
    ),
]


@pytest.mark.parametrize(("path", "shape", "arguments", "oracle"), FUNCTIONS, ids=[f[0] for f in FUNCTIONS])
@pytest.mark.parametrize("is_overridden", [False, True])
def test_apply_takes_mmcvs_order_and_has_gradients(path, shape, arguments, oracle, is_overridden):
    module, name = path.split(".")
    function = getattr(import_module(f"mmcv.ops.{module}"), name)

    class Negated(function):
        @staticmethod
        def forward(ctx, *args):
            return -function.forward(ctx, *args)

        @staticmethod
        def backward(ctx, grad):
            return function.backward(ctx, -grad)

    x = torch.randn(shape, requires_grad=True)
    got, expected = (
        -Negated.apply(x, *arguments) if is_overridden else function.apply(x, *arguments),
        oracle(x),
    )
    assert_close(got, expected)
    weights = torch.rand_like(got)
    assert_close(torch.autograd.grad(got, x, weights), torch.autograd.grad(expected, x, weights))


def test_chamfer_distance_function():
    first, second = torch.randn(1, 4, 2), torch.randn(1, 5, 2)
    got = import_module("mmcv.ops.chamfer_distance").ChamferDistanceFunction.apply(first, second)
    assert_close(got[0], torch.cdist(first, second).square().amin(2))


def test_nms_functions_give_what_mmcvs_do():
    assert NMSop.apply(BOXES, SCORES, 0.5, 0).tolist() == [1, 2]
    assert NMSop.apply(BOXES, SCORES, 0.9, 0, 0.2, -1).tolist() == [1, 0]
    assert NMSop.apply(BOXES, SCORES, 0.9, 0, 0, 1).tolist() == [1]
    assert NMSop.forward(None, BOXES, SCORES, 0.5, 0).tolist() == [1, 2]
    dets, kept = SoftNMSop.apply(BOXES, SCORES, 0.3, 0.5, 1e-3, 1, 0)
    assert (dets[:, 4].tolist(), kept.tolist()) == (pytest.approx([0.9, 0.1, 0.05]), [1, 0, 2])
    assert SoftNMSop.apply(BOXES, SCORES, 0.3, 0.5, 1e-3, 0, 0)[1].tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"method must be a key of .*2: 'gaussian'"):
        SoftNMSop.apply(BOXES, SCORES, 0.3, 0.5, 1e-3, 3, 0)


def test_attention_in_pytorch_takes_four_arguments_or_six():
    value, shapes, starts = torch.randn(1, 6, 2, 4), torch.tensor([[2, 3]]), torch.tensor(0)
    locations, weights = torch.rand(1, 5, 2, 1, 3, 2), torch.rand(1, 5, 2, 1, 3)
    expected = ops.MultiScaleDeformableAttnFunction.apply(value, shapes, starts, locations, weights, 64)
    assert_close(multi_scale_deformable_attn_pytorch(value, shapes, starts, locations, weights, 64), expected)
    assert_close(
        multi_scale_deformable_attn_pytorch(value, shapes, locations, attention_weights=weights), expected
    )


@pytest.mark.parametrize("align_corners", [False, True])
def test_bilinear_grid_sample_is_grid_sample(align_corners):
    inputs = torch.randn(2, 3, 5, 7).requires_grad_(), (3 * torch.rand(2, 4, 6, 2) - 1.5).requires_grad_()
    got = bilinear_grid_sample(*inputs, align_corners)
    expected = F.grid_sample(*inputs, align_corners=align_corners)
    assert_close(got, expected)
    assert_close(torch.autograd.grad(got.sum(), inputs), torch.autograd.grad(expected.sum(), inputs))


def test_grids():
    identity = F.affine_grid(torch.eye(2, 3).expand(4, 2, 3), [4, 1, 2, 3], align_corners=False).flatten(1, 2)
    assert_close(generate_grid(4, (2, 3), "cpu"), normalize(identity))
    assert_close(denormalize(generate_grid(4, (2, 3), "cpu")), identity)
    assert get_shape_from_feature_map(torch.zeros(1, 1, 3, 4)).tolist() == [[[4, 3]]]


def test_corners_come_in_mmcvs_order():
    expected = [[2.6152, 3.5464], [-1.2062, 2.3643], [-0.6152, 0.4536], [3.2062, 1.6357]]
    assert_close(box2corners(torch.tensor([[[1, 2, 4, 2, 0.3]]]))[0, 0].tolist(), expected, atol=1e-4, rtol=0)


def random_boxes(count):
    return torch.rand(1, count, 5, dtype=torch.float64) * 4 + torch.tensor([0, 0, 1, 1, 0])


def test_intersections_match_shapely():
    first, second = random_boxes(200), random_boxes(200)
    second[0, :10] = first[0, :10]
    first[0, 10:14] = torch.tensor([0, 0, 2, 2, 0])
    second[0, 10:14] = torch.tensor([[0, 0, 2, 2, 0.7], [1, 0, 2, 2, 0], [2, 0, 2, 2, 0], [0, 0, 0, 1, 0]])
    corners = box2corners(first), box2corners(second)
    areas, outlines = oriented_box_intersection_2d(*corners)
    shared = shapely.intersection(*(shapely.polygons(each[0].numpy()) for each in corners))
    assert_close(areas[0].numpy(), shapely.area(shared))
    for polygon, outline in zip(shared, outlines[0], strict=True):
        count = len(polygon.exterior.coords) if polygon.area else 0
        assert not outline[count:].any()
        if count:
            assert outline[0].equal(outline[count - 1])
            assert shapely.hausdorff_distance(shapely.Polygon(outline[:count].numpy()), polygon) < 1e-9


def test_intersections_have_gradients():
    def intersect(first, second):
        return oriented_box_intersection_2d(box2corners(first), box2corners(second))

    boxes = [random_boxes(4).requires_grad_() for _ in range(2)]
    assert intersect(*boxes)[0].any()
    assert torch.autograd.gradcheck(intersect, boxes, fast_mode=True)
