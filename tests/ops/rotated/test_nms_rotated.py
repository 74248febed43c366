import math

import pytest
import torch
from op_testing import only_on, sprinkled
from polygon_testing import greedy, hard_pairs, random_quads, random_rotated, shapely_iou, shapes_of

from mmfoundation.ops import batched_nms, box_iou_quadri, box_iou_rotated, nms_quadri, nms_rotated
from mmfoundation.ops.kit import declared_ops

SHAPES = pytest.mark.parametrize(
    ("nms", "iou", "random"),
    [(nms_rotated, box_iou_rotated, random_rotated), (nms_quadri, box_iou_quadri, random_quads)],
    ids=["boxes", "quads"],
)


@SHAPES
def test_matches_a_loop_over_shapely(device, nms, iou, random):
    boxes, scores = random(60), torch.rand(60)
    wanted = greedy(shapely_iou(shapes_of(boxes)[:, None], shapes_of(boxes)), scores, 0.1)
    dets, keep = nms(boxes.to(device), scores.to(device), 0.1)
    assert keep.tolist() == wanted
    assert torch.equal(dets.cpu(), torch.cat([boxes, scores[:, None]], 1)[wanted])


@SHAPES
@pytest.mark.parametrize(
    ("count", "threshold", "classes"), [(1, 0.5, 0), (200, -1, 3), (300, 0, 0), (400, 0.1, 3), (400, 0.6, 0)]
)
def test_agrees_with_the_iou(device, nms, iou, random, count, threshold, classes):
    boxes = sprinkled(random(count, 150), share=0.01)
    scores, labels = (
        torch.randint(50, (count,)).float(),
        torch.randint(classes, (count,)) if classes else None,
    )
    wanted = greedy(iou(boxes.to(device), boxes.to(device)).cpu(), scores, threshold, labels)
    on_device = [None if each is None else each.to(device) for each in (boxes, scores, labels)]
    assert nms(*on_device[:2], threshold, on_device[2])[1].tolist() == wanted


@only_on("cpu", "baseline", "cuda")
@pytest.mark.parametrize("threshold", [0.0, 0.05, 0.8])
@pytest.mark.parametrize("setting", ["in an image", "near 500,000", "collapsed"])
def test_the_index_misses_no_pair(device, setting, threshold):
    boxes = torch.cat(hard_pairs(90, setting))
    boxes[:, 2:4] *= torch.tensor([1e-5, 0.03, 0.2, 1])[torch.randint(4, (len(boxes), 1))]
    scores = torch.rand(len(boxes))
    wanted = greedy(box_iou_rotated(boxes.to(device), boxes.to(device)).cpu(), scores, threshold)
    assert nms_rotated(boxes.to(device), scores.to(device), threshold)[1].tolist() == wanted


def test_a_spike_does_not_hide_a_quad_from_the_index():
    triangle, with_spike = [0, 0, 1, 1, 0.5, 1, 0, 1], [0, 0, 1, 1, 1e-9, 1, 0, 5000]
    quads = torch.cat([torch.tensor([triangle, with_spike]), random_quads(2000, 3000) + 100])
    assert box_iou_quadri(quads[:1], quads[1:2]) > 0.9
    assert 1 not in nms_quadri(quads, -torch.arange(2002.0), 0.5)[1]


@only_on("cpu", "simt", "cuda")
@pytest.mark.unsanitized
def test_tiles_of_a_large_image(device, backend):
    tiles = 165 if backend == "simt" else 1000  # Enough for CUDA's index, and 200,000 boxes.
    tile, scores = (random_rotated(200, 400) * 8).round() / 8, torch.rand(200)
    wanted = greedy(box_iou_rotated(tile.to(device), tile.to(device)).cpu(), scores, 0.1)
    boxes = tile.repeat(tiles, 1, 1)
    boxes[..., :2] += 512 * torch.stack([torch.arange(tiles) % 32, torch.arange(tiles) // 32], 1)[:, None]
    keep = nms_rotated(boxes.flatten(0, 1).to(device), scores.repeat(tiles).to(device), 0.1)[1]
    assert keep.tolist() == [200 * t + i for i in wanted for t in range(tiles)]


def test_conventions(device):
    def kept(boxes, scores, *args, nms=nms_rotated, **options):
        boxes, scores = (torch.tensor(each, device=device).float() for each in (boxes, scores))
        return nms(boxes, scores, *args, **options)[1].tolist()

    assert kept([[1, 1, 2, 2, 0], [1, 0.5, 2, 1, 0]], [2, 1], 0.5) == [0, 1]  # Exactly the threshold.
    assert kept([[0, 0, 2, 2, 0], [2, 0, 2, 2, 0]], [2, 1], 0) == [0, 1]  # Only touching.
    assert kept([[0, 0, 2, 2, 1]] * 3, [math.nan, 1, 1], 0.5) == [1]
    diagonal = [[0, 0, 20, 2, math.pi / 4], [3, 3, 2, 2, 0]]
    assert (kept(diagonal, [2, 1], 0), kept(diagonal, [2, 1], 0, clockwise=False)) == ([0], [0, 1])
    labels = torch.tensor([0.0, 1, -0.0], device=device)
    assert kept([[0, 0, 2, 0, 2, 2, 0, 2]] * 3, [3, 2, 1], 0.5, labels, nms=nms_quadri) == [0, 1]


def test_rows_come_back_as_given_and_carry_gradients():
    boxes, scores = random_rotated(20).requires_grad_(), torch.rand(20, requires_grad=True)
    dets, keep = nms_rotated(boxes, scores, 0.1, clockwise=False)
    assert torch.equal(dets[:, :5], boxes[keep])
    dets.sum().backward()
    assert boxes.grad.sum() == 5 * len(keep)
    assert scores.grad.sum() == len(keep)


@SHAPES
def test_no_boxes(device, nms, iou, random):
    for none in (random(0), torch.tensor([])):
        dets, keep = nms(none.to(device), torch.zeros(0, device=device), 0.5)
        assert (dets.shape, keep.shape, keep.dtype) == ((0, random(0).size(1) + 1), (0,), torch.int64)


@SHAPES
def test_as_a_type_of_batched_nms(nms, iou, random):
    boxes, scores, labels = random(90) - 50, torch.rand(90), torch.randint(3, (90,))
    config = dict(type=nms.__name__, iou_threshold=0.1, split_thr=10)
    wanted = greedy(iou(boxes, boxes), scores, 0.1, labels)
    dets, keep = batched_nms(boxes, scores, labels, config | dict(max_num=30))
    assert keep.tolist() == wanted[:30]
    assert torch.equal(dets[:, :-1], boxes[keep])
    assert batched_nms(boxes, scores, labels, config, True)[1].tolist() == greedy(
        iou(boxes, boxes), scores, 0.1
    )


def test_errors():
    boxes, scores = random_rotated(3), torch.rand(3)
    with pytest.raises(ValueError, match=r"dets must have the shape \(N, 5\)"):
        nms_rotated(boxes[:, :4], scores, 0.5)
    with pytest.raises(ValueError, match=r"scores must have the shape \(3\)"):
        nms_rotated(boxes, scores[:2], 0.5)
    with pytest.raises(ValueError, match="labels"):
        nms_rotated(boxes, scores, 0.5, scores[:2])
    with pytest.raises(ValueError, match="iou_threshold"):
        nms_rotated(boxes, scores, math.nan)


@pytest.mark.parametrize("corners", [[0.0] * 8, [0.0, 0, 1, 1, 2, 2, 3, 3]])
@pytest.mark.parametrize(("threshold", "kept"), [(0.0, [0, 1, 2, 4]), (-1.0, [0])])
def test_rows_without_area_overlap_nothing(device, corners, threshold, kept):
    square = [-1.0, -1, 4, -1, 4, 4, -1, 4]
    rows = torch.tensor([corners, square, corners, square, corners], device=device)
    assert nms_quadri(rows, -torch.arange(5.0, device=device), threshold)[1].tolist() == kept


@only_on("cpu", "baseline")
@pytest.mark.parametrize("threshold", [0.0, 0.002, 0.3])
def test_a_few_giants_among_small_boxes(device, threshold):
    boxes = torch.rand(400, 5) * torch.tensor([200, 200, 12, 12, 3])
    boxes[::50, 2:4] += torch.tensor([150, 40])
    scores = torch.rand(400)
    wanted = declared_ops()["nms_polygons"].reference(boxes, scores, None, threshold)
    assert torch.equal(nms_rotated(boxes, scores, threshold)[1], wanted)
