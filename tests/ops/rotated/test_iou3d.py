import math

import pytest
import shapely
import torch
from op_testing import assert_close, only_on, sprinkled
from polygon_testing import greedy, random_rotated, shapely_iou, shapes_of

from mmfoundation import ops

pytestmark = only_on("cpu", "simt", "cuda")


def in_3d(flat):
    return torch.cat([flat, 2 * torch.rand(len(flat), 2).to(flat) + 0.1], 1)[:, [0, 1, 5, 2, 3, 6, 4]]


def by_corners(flat):
    return torch.cat([flat[:, :2] - flat[:, 2:4] / 2, flat[:, :2] + flat[:, 2:4] / 2, flat[:, 4:]], 1)


def all_ious(flat):
    return shapely_iou(shapes_of(flat)[:, None], shapes_of(flat))


def test_overlaps_match_shapely(device):
    flat = random_rotated(30, 60).double()
    boxes = in_3d(flat)
    areas = torch.from_numpy(
        shapely.area(shapely.intersection(shapes_of(flat[:9])[:, None], shapes_of(flat)))
    )
    assert_close(ops.boxes_overlap_bev(boxes[:9].to(device), boxes.to(device)), areas)
    low, high, volumes = boxes[:, 2] - boxes[:, 5] / 2, boxes[:, 2] + boxes[:, 5] / 2, boxes[:, 3:6].prod(1)
    shared = areas * (high[:9, None].minimum(high) - low[:9, None].maximum(low)).clamp(min=0)
    wanted = shared / (volumes[:9, None] + volumes - shared)
    assert_close(ops.boxes_iou3d(boxes[:9].to(device), boxes.to(device)), wanted)
    bev = by_corners(flat).to(device)
    assert_close(ops.boxes_iou_bev(bev[:9], bev), all_ious(flat)[:9])


def test_3d_iou_is_symmetric_bounded_and_free_of_scale(device):
    boxes = in_3d(random_rotated(40, 60)).to(device)
    iou = ops.boxes_iou3d(boxes, boxes)
    assert torch.equal(iou, iou.T)
    tiny = torch.cat([boxes[:, :6] * 1e-5, boxes[:, 6:]], 1)
    assert_close(ops.boxes_iou3d(tiny, tiny), iou)
    large = torch.cat([boxes[:, :6] * 64, boxes[:, 6:]], 1).half()  # Volumes past float16's range.
    assert_close(ops.boxes_iou3d(large, large).diagonal(), torch.ones(40))
    hostile = sprinkled(boxes)
    iou = ops.boxes_iou3d(hostile, hostile)
    assert iou.min() >= 0
    assert iou.max() <= 1
    assert not iou[~hostile.isfinite().all(1)].any()


def test_a_bev_box_far_from_zero_keeps_its_place(device):
    boxes = torch.tensor([[0, 0, 3, 2, 0], [0, 0, 2, 2, 0]], device=device) / 32
    boxes[:, :4] += 500_000
    assert ops.boxes_iou_bev(boxes, boxes)[0, 1].item() == pytest.approx(2 / 3)
    assert ops.nms_bev(boxes, torch.tensor([2.0, 1], device=device), 0.66).tolist() == [0]


def test_nms_matches_a_loop_over_shapely(device):
    flat, scores = random_rotated(50, 70), torch.rand(50)
    turned, upright = all_ious(flat), all_ious(flat * torch.tensor([1, 1, 1, 1, 0]))
    boxes, bev, on_device = in_3d(flat).to(device), by_corners(flat).to(device), scores.to(device)
    assert ops.nms3d(boxes, on_device, 0.2).tolist() == greedy(turned, scores, 0.2)
    assert ops.nms3d_normal(boxes, on_device, 0.2).tolist() == greedy(upright, scores, 0.2)
    assert torch.equal(boxes[:, 6].cpu(), flat[:, 4])
    assert ops.nms_normal_bev(bev, on_device, 0.2).tolist() == greedy(upright, scores, 0.2)
    wanted = greedy(turned, scores, 0.2)
    assert ops.nms_bev(bev, on_device, 0.2).tolist() == wanted
    assert ops.nms_bev(bev, on_device, 0.2, post_max_size=4).tolist() == wanted[:4]
    best = scores.topk(20).indices
    assert ops.nms_bev(bev, on_device, 0.2, pre_max_size=20).tolist() == [i for i in wanted if i in best]


def test_empty_lists_and_errors(device):
    none, boxes = torch.tensor([], device=device), torch.ones(2, 7, device=device)
    for nms in (ops.nms3d, ops.nms3d_normal, ops.nms_bev, ops.nms_normal_bev):
        assert nms(none, none, 0.5).shape == (0,)
        with pytest.raises(ValueError, match="boxes must have the shape"):
            nms(boxes[:, :6], boxes[:, 0], 0.5)
    assert ops.boxes_iou3d(boxes, none).shape == ops.boxes_overlap_bev(boxes, none).shape == (2, 0)
    with pytest.raises(ValueError, match=r"boxes_b must have the shape \(N, 5\)"):
        ops.boxes_iou_bev(boxes[:, :5], boxes)
    with pytest.raises(ValueError, match="iou_threshold"):
        ops.nms_bev(boxes[:, :5], boxes[:, 0], math.nan)
