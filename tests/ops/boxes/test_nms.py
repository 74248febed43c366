import math

import numpy as np
import pytest
import torch
import torchvision
from op_testing import FLOATS, assert_close, only_on, random_boxes, sprinkled

from mmfoundation.ops import batched_nms, nms, nms_match, soft_nms
from mmfoundation.ops._op import OPS

NAN = float("nan")


def kept(device, boxes, scores, *args, function=nms, **kwargs):
    boxes, scores = (torch.tensor(each, dtype=torch.float32, device=device) for each in (boxes, scores))
    return function(boxes, scores, *args, **kwargs)[1].tolist()


def plain_iou(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def varied_boxes(count, extent):
    """Sizes and aspects over two orders of magnitude, in clusters."""
    centres = extent * torch.rand(count // 8 + 1, 2)
    sizes = 2 * 100 ** torch.rand(len(centres), 2)
    picks = torch.randint(len(centres), (count,))
    centres, sizes = centres[picks], sizes[picks] * (0.4 * torch.randn(count, 2)).exp()
    centres = centres + 0.2 * sizes * torch.randn(count, 2)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], 1)


@pytest.mark.parametrize("count", [0, 1, 2, 33, 257, 1100, 2300])
@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.7])
def test_nms_matches_torchvision(device, count, threshold):
    boxes, scores = varied_boxes(count, 600), torch.randperm(count) / 7 - 3
    dets, keep = nms(boxes.to(device), scores.to(device), threshold)
    wanted = torchvision.ops.nms(boxes, scores, threshold)
    assert keep.tolist() == wanted.tolist()
    assert torch.equal(dets.cpu(), torch.cat([boxes, scores[:, None]], 1)[wanted])


@pytest.mark.parametrize("seed", range(12))
def test_nms_matches_the_reference_on_hostile_input(device, seed):
    torch.manual_seed(seed)
    dtype, count = FLOATS[seed % 4], [40, 300, 900][seed % 3]
    boxes = sprinkled(varied_boxes(count, 200).round() if seed % 2 else varied_boxes(count, 200), share=0.03)
    boxes, scores = boxes.to(dtype), sprinkled(torch.rand(count).round(decimals=2)).to(dtype)
    labels = torch.randint(-1, 2, (count,)) * 2**40 if seed % 5 < 2 else None
    threshold = [0.5, 0.01, 0.25, 1.0, -1.0, 0.0, 0.9][seed % 7]
    settings = threshold, seed // 2 % 2, 0.2 * (seed % 5 == 3), 30 if seed == 7 else count
    got = OPS["nms"](
        boxes.to(device), scores.to(device), labels if labels is None else labels.to(device), *settings
    )
    wanted = OPS["nms"].reference(boxes, scores, labels, *settings)
    torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True, check_device=False)


@only_on("cpu", "simt", "cuda")
def test_enough_boxes_for_the_index_on_every_device(device):
    boxes, scores = sprinkled(varied_boxes(33_000, 9000), share=0.001), torch.randperm(33_000).float()
    labels = torch.randint(3, (33_000,))
    finite = boxes.isfinite().all(1).nonzero()[:, 0]  # torchvision lets NaN suppress.
    wanted = torch.ones(33_000, dtype=torch.bool).index_fill(0, finite, False)
    for label in range(3):
        members = finite[labels[finite] == label]
        wanted[members[torchvision.ops.nms(boxes[members], scores[members], 0.4)]] = True
    keep = batched_nms(boxes.to(device), scores.to(device), labels.to(device), dict(iou_threshold=0.4))[1]
    assert keep.tolist() == [i for i in scores.argsort(descending=True).tolist() if wanted[i]]


@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_a_million_boxes_on_separate_tiles(device):
    tile, scores = random_boxes(1000, 900, 90).round(), torch.randperm(1000).float()
    shifts = 1000.0 * torch.cartesian_prod(torch.arange(40), torch.arange(25)).repeat(1, 2)
    boxes = (tile + shifts[:, None]).flatten(0, 1).to(device)
    keep = nms(boxes, scores.repeat(1000).to(device), 0.3)[1]
    wanted = torchvision.ops.nms(tile, scores, 0.3)[:, None] + 1000 * torch.arange(1000)
    assert torch.equal(keep.cpu(), wanted.flatten())


@only_on("cpu", "cuda")
def test_groups_of_enough_boxes_for_the_index(device):
    tile = torch.cat([random_boxes(200, 100, 60).round(), torch.randperm(200)[:, None]], 1)
    shifts = 200.0 * torch.arange(200)[:, None] * torch.tensor([1, 0, 1, 0, 0])
    groups = nms_match((tile + shifts[:, None]).flatten(0, 1).to(device), 0.2)
    order, leaders = OPS["nms_match"].reference(tile[:, :4], tile[:, 4], 0.2)
    wanted = [
        (order[leaders == leader] + 200 * i).tolist() for leader in leaders.unique() for i in range(200)
    ]
    assert [group.tolist() for group in groups] == wanted


def test_ties_keep_input_order_along_a_chain(device):
    boxes = [[3 * i, 0, 3 * i + 10, 10] for i in range(700)]
    assert kept(device, boxes, [1.0] * 700, 0.5) == list(range(0, 700, 2))


def test_an_iou_equal_to_the_threshold_is_kept_but_matches_and_decays(device):
    boxes = [[0, 0, 2, 2], [0, 0, 2, 1]]
    assert kept(device, boxes, [0.9, 0.8], 0.5) == [0, 1]
    assert kept(device, boxes, [0.9, 0.8], 0.5, method="naive", function=soft_nms) == [0]
    dets = torch.tensor([[*boxes[0], 0.9], [*boxes[1], 0.8]], device=device)
    assert [group.tolist() for group in nms_match(dets, 0.5)] == [[0, 1]]


def test_a_nan_score_comes_last(device):
    assert kept(device, [[0, 0, 9, 9], [0, 0, 9, 10]], [0.9, NAN], 0.5) == [0]
    assert kept(device, [[0, 0, 1, 1], [5, 5, 6, 6]], [NAN, -math.inf], 0.5) == [1, 0]


def test_offset_score_threshold_and_max_num(device):
    boxes, scores = [[0, 0, 1, 1], [1, 0, 2, 1], [8, 8, 9, 9]], [0.5, 0.75, 0.25]
    assert kept(device, boxes, scores, 0.3) == [1, 0, 2]
    assert kept(device, boxes, scores, 0.3, offset=1) == [1, 2]
    assert kept(device, boxes, scores, 0.3, score_threshold=0.25) == [1, 0]
    assert kept(device, boxes, scores, 0.3, max_num=1) == [1]


@pytest.mark.parametrize("function", [nms, soft_nms])
def test_numpy_in_gives_numpy_out(function):
    boxes = np.array([[0.0, 0, 9, 9], [0, 0, 9, 9], [20, 20, 30, 30]])[::-1]
    dets, keep = function(boxes, np.array([0.5, 0.9, 0.7]), 0.5)
    assert (dets.dtype, keep.dtype) == (np.float64, np.int64)
    assert dets.tolist() == [[0, 0, 9, 9, 0.9], [20, 20, 30, 30, 0.5]]


def test_kept_rows_carry_gradients():
    boxes = torch.tensor([[0.0, 0, 9, 9], [0, 0, 9, 9]], requires_grad=True)
    scores = torch.tensor([0.1, 0.9], requires_grad=True)
    nms(boxes, scores, 0.5)[0].sum().backward()
    assert boxes.grad.tolist() == [[0] * 4, [1] * 4]
    assert scores.grad.tolist() == [0, 1]


def test_the_old_keyword_still_works():
    boxes, scores = torch.ones(2, 4).cumsum(1), torch.ones(2)
    with pytest.warns(DeprecationWarning, match="iou_threshold"):
        assert batched_nms(boxes, scores, torch.zeros(2), dict(type="nms", iou_thr=0.5))[1].tolist() == [0]


@pytest.mark.parametrize("label_dtype", [torch.int64, torch.int32, torch.float32], ids=str)
def test_batched_nms_matches_torchvision(device, label_dtype):
    boxes, scores, labels = random_boxes(2500) - 50, torch.randperm(2500).float(), torch.randint(7, (2500,))
    config = dict(type="nms", iou_threshold=0.4, split_thr=100, max_num=900)
    keep = batched_nms(boxes.to(device), scores.to(device), labels.to(device, label_dtype), config)[1]
    assert keep.tolist() == torchvision.ops.batched_nms(boxes, scores, labels, 0.4)[:900].tolist()
    assert len(config) == 4


def test_classes_stay_apart_at_negative_and_half_precision_coordinates(device):
    config = dict(iou_threshold=0.5)
    two, one = torch.tensor([0, 1], device=device), torch.tensor([79, 79], device=device)
    boxes = [[-30, -30, 9, 9], [-35, -35, -1, -1]]
    assert kept(device, boxes, [0.9, 0.8], two, config, function=batched_nms) == [0, 1]
    assert kept(device, boxes[:1] * 2, [0.9, 0.8], two, config, True, function=batched_nms) == [0]
    half = torch.tensor([[600, 600, 1000, 1000], [604, 600, 1000, 1000]], device=device).half()
    dets, _ = batched_nms(half, torch.tensor([0.75, 0.5], device=device), one, config)
    assert (dets.dtype, dets.tolist()) == (torch.float32, [[600, 600, 1000, 1000, 0.75]])


@pytest.mark.parametrize("config", [dict(iou_threshold=0.5), dict(type="soft_nms"), None], ids=str)
def test_batched_nms_of_nothing(device, config):
    empty = torch.zeros(0, 4, device=device)
    dets, keep = batched_nms(empty, empty[:, 0], empty[:, 0].long(), config)
    assert (dets.shape, keep.shape, keep.dtype) == ((0, 5), (0,), torch.int64)


def test_no_config_only_sorts():
    assert kept("cpu", [[0, 0, 1, 1]] * 3, [0.1, NAN, 0.7], None, None, function=batched_nms) == [2, 0, 1]


@pytest.mark.parametrize("method", ["naive", "linear", "gaussian"])
@pytest.mark.parametrize("classes", [1, 3])
def test_soft_nms_matches_the_paper(device, method, classes):
    boxes, scores, labels = (
        random_boxes(280).double(),
        torch.rand(280).double(),
        torch.randint(classes, (280,)),
    )
    rows, classes_of, waiting, wanted = boxes.tolist(), labels.tolist(), dict(enumerate(scores.tolist())), {}
    while waiting := {i: score for i, score in waiting.items() if score >= 0.2}:
        best = max(waiting, key=waiting.get)
        wanted[best] = waiting.pop(best)
        for i in waiting:
            iou = plain_iou(rows[best], rows[i]) if classes_of[i] == classes_of[best] else 0
            hard = {"naive": 0, "linear": 1 - iou}.get(method) if iou >= 0.3 else 1
            waiting[i] *= math.exp(-(iou**2) / 0.4) if method == "gaussian" else hard
    config = dict(type="soft_nms", iou_threshold=0.3, sigma=0.4, min_score=0.2, method=method)
    dets, keep = batched_nms(boxes.to(device), scores.to(device), labels.to(device), config)
    assert keep.tolist() == list(wanted)
    assert_close(dets[:, 4], torch.tensor(list(wanted.values()), dtype=torch.float64))
    assert torch.equal(dets[:, :4].cpu(), boxes[keep.cpu()])


@pytest.mark.parametrize("seed", range(4))
def test_soft_nms_matches_the_reference_on_hostile_input(device, seed):
    torch.manual_seed(seed)
    boxes = sprinkled(random_boxes(90).round(), share=0.05).to(FLOATS[seed])
    scores = sprinkled(torch.rand(90).round(decimals=1)).to(FLOATS[seed])
    settings = None, [0.3, 0.0][seed // 3], 0.5, [0.01, 0.0, -1.0, 0.1][seed], seed % 2, seed // 2
    got = OPS["soft_nms"](boxes.to(device), scores.to(device), *settings)
    wanted = OPS["soft_nms"].reference(boxes, scores, *settings)
    torch.testing.assert_close(got, wanted, equal_nan=True, check_device=False)


def test_soft_nms_drops_low_scores_and_ignores_empty_boxes(device):
    assert kept(device, [[0, 0, 4, 4], [9, 9, 12, 12]], [0.2, 0.1], min_score=0.25, function=soft_nms) == []
    assert kept(device, [[1] * 4, [7] * 4], [0.9, 0.8], method="gaussian", function=soft_nms) == [0, 1]


@pytest.mark.parametrize(("count", "threshold"), [(0, 0.3), (60, 0.0), (60, 0.3), (700, 0.2)])
def test_nms_match_puts_each_box_with_the_first_that_takes_it(device, count, threshold):
    dets = torch.cat([random_boxes(count), torch.rand(count, 1)], 1).double()
    rows, wanted = dets.tolist(), []
    for i in dets[:, 4].argsort(descending=True).tolist():
        group = next((group for group in wanted if plain_iou(rows[group[0]], rows[i]) >= threshold), None)
        wanted.append([i]) if group is None else group.append(i)
    assert [group.tolist() for group in nms_match(dets.to(device), threshold)] == wanted


def test_nms_match_on_numpy():
    groups = nms_match(np.array([[0, 0, 9, 9, 0.1], [0, 0, 9, 9, 0.2]]), 0.5)
    assert [(type(group), group.tolist()) for group in groups] == [(np.ndarray, [1, 0])]


@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_the_public_functions_compile_with_inductor(device):
    def select(boxes, scores, labels):
        dets, keep = batched_nms(boxes, scores.sigmoid(), labels, dict(type="nms", iou_threshold=0.5))
        dets, _ = nms(dets[:, :4], dets[:, 4], 0.4)
        return keep, soft_nms(dets[:, :4], dets[:, 4])[0] * 2

    compiled = torch.compile(select, fullgraph=True, dynamic=True)
    for count in (50, 80):
        args = [
            each.to(device) for each in (random_boxes(count), torch.randn(count), torch.randint(3, (count,)))
        ]
        torch.testing.assert_close(compiled(*args), select(*args))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda b, s: nms(b[:, :3], s, 0.5),
            ValueError,
            r"boxes must have the shape \(N, 4\), but got \(3, 3\)",
        ),
        (lambda b, s: nms(b, s[:2], 0.5), ValueError, r"scores must have the shape \(3\)"),
        (lambda b, s: nms(b.long(), s, 0.5), TypeError, "torch.int64"),
        (lambda b, s: nms(b.tolist(), s, 0.5), TypeError, "boxes must be a tensor, but got list"),
        (lambda b, s: nms(b, s, NAN), ValueError, "iou_threshold"),
        (lambda b, s: nms(b, s, 0.5, offset=2), ValueError, "offset must be one of 0, 1"),
        (lambda b, s: soft_nms(b, s, method="cubic"), ValueError, "'gaussian', but got 'cubic'"),
        (lambda b, s: soft_nms(b, s, method="gaussian", sigma=0), ValueError, "sigma"),
        (lambda b, s: batched_nms(b, s, s[:2], dict(iou_threshold=0.5)), ValueError, "idxs"),
        (lambda b, s: batched_nms(b, s, s, dict(type="print")), ValueError, "'soft_nms'"),
        (lambda b, s: nms_match(b, 0.5), ValueError, r"dets must have the shape \(N, 5\)"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(random_boxes(3), torch.rand(3))


def test_the_type_may_be_the_function_itself():
    boxes, scores = torch.tensor([[0.0, 0, 9, 9], [0, 0, 9, 8]]), torch.tensor([0.9, 0.8])
    for function, kept in (nms, [0]), (soft_nms, [0, 1]):
        _, keep = batched_nms(boxes, scores, torch.zeros(2).long(), dict(type=function, iou_threshold=0.5))
        assert keep.tolist() == kept
