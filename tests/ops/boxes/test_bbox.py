import random

import pytest
import torch
from op_testing import FLOATS, assert_close, assert_matches, only_on, random_boxes, sprinkled, with_gradients
from torchvision.ops import box_area, box_iou

from mmfoundation.ops import bbox_overlaps
from mmfoundation.ops._op import OPS


def by_torchvision(first, second, mode="iou", aligned=False, offset=0):
    a, b = (boxes.double() + torch.tensor([0, 0, offset, offset]) for boxes in (first, second))
    ratio = box_iou(a, b)
    if mode == "iof":
        ratio = ratio / (1 + ratio) * (box_area(a)[:, None] + box_area(b)) / box_area(a)[:, None]
    # Boxes that only touch are apart, and get no gradient.
    ratio = ratio.where(ratio > 0, 0)
    return (ratio.diagonal() if aligned else ratio).to(first.dtype)


def leaves(device, *tensors):
    return [tensor.to(device).requires_grad_() for tensor in tensors]


@pytest.mark.parametrize("seed", range(16))
def test_random_shapes_and_dtypes(device, seed):
    pick = random.Random(seed).choice
    aligned, rows = pick([False, False, True]), pick([1, 7, 33, 130])
    sizes = rows, rows if aligned else pick([1, 8, 19])
    boxes = [(random_boxes(n, extent=20) + torch.tensor([0, 0, 1, 1])).to(pick(FLOATS)) for n in sizes]
    options = pick(["iou", "iof"]), aligned, pick([0, 1])
    assert_matches(bbox_overlaps, by_torchvision, *leaves(device, *boxes), *options)


@pytest.mark.parametrize("sizes", [(3, 1100), (1100, 3), (2, 4500)])
def test_lists_that_span_tiles_and_blocks(device, sizes):
    assert_matches(bbox_overlaps, by_torchvision, *leaves(device, *map(random_boxes, sizes)))


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_hostile_boxes_give_finite_results(device, mode, aligned):
    boxes = leaves(device, *(sprinkled(random_boxes(60, extent=20)) for _ in range(2)))
    results = with_gradients(bbox_overlaps, *boxes, mode, aligned)
    assert all(result.isfinite().all() for result in results)
    assert 0 <= results[0].min() < results[0].max() <= 1
    assert_matches(OPS["bbox_overlaps"], OPS["bbox_overlaps"].reference, *boxes, mode == "iof", aligned, 0)


@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_degenerate_boxes_overlap_nothing(device, mode):
    boxes = torch.tensor([[3, 3, 3, 3], [5, 5, 1, 1], [1, 1, torch.nan, 5], [0, 0, 9, 9]], device=device)
    assert bbox_overlaps(boxes, boxes, mode).tolist() == torch.diag(torch.tensor([0, 0, 0, 1])).tolist()


def test_equal_boxes_are_at_rest(device):
    boxes = random_boxes(9) + torch.tensor([0, 0, 1, 1])
    for grad in with_gradients(bbox_overlaps, *leaves(device, boxes.clone(), boxes), "iou", True)[1:]:
        assert_close(grad, torch.zeros(9, 4))


def test_half_boxes_do_not_overflow(device):
    first, second = torch.tensor([[[0, 0, 1000, 1000]], [[0, 0, 1000, 500]]], device=device).half()
    assert bbox_overlaps(first, second).item() == 0.5


@pytest.mark.parametrize("shape", [(0, 4), (0,), (0, 5)])
def test_empty_lists(device, shape):
    none, some = leaves(device, torch.zeros(shape), random_boxes(3))
    assert bbox_overlaps(none, none, aligned=True).shape == (0,)
    assert bbox_overlaps(none, some).shape == (0, 3)
    output, _, grad = with_gradients(lambda a, b: bbox_overlaps(b, a), none, some)
    assert output.shape == (3, 0)
    assert grad.tolist() == [[0] * 4] * 3


@only_on("cpu")
def test_thread_count_does_not_change_a_bit(device, request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    boxes, runs = leaves(device, random_boxes(200), random_boxes(1500)), []
    for count in (1, 4):
        torch.set_num_threads(count)
        runs.append(with_gradients(bbox_overlaps, *boxes))
    torch.testing.assert_close(*runs, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(mode="giou"), "mode must be one of 'iou', 'iof'"),
        (dict(offset=2), "offset must be one of 0, 1"),
        (dict(aligned=True), r"bboxes2 must have the shape \(2, 4\), but got \(3, 4\)"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bbox_overlaps(random_boxes(2), random_boxes(3), **options)
