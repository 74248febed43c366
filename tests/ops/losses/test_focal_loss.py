import functools
import math

import pytest
import torch
import torchvision
from op_testing import FLOATS, assert_close, assert_matches, only_on, relaid, sprinkled, with_gradients

from mmfoundation.ops import SigmoidFocalLoss, SoftmaxFocalLoss, sigmoid_focal_loss, softmax_focal_loss
from mmfoundation.ops._op import OPS

both_losses = pytest.mark.parametrize("loss", [sigmoid_focal_loss, softmax_focal_loss])
every_reduction = pytest.mark.parametrize("reduction", ["none", "mean", "sum"])


def sigmoid_oracle(logits, labels, gamma, alpha, weight):
    one_hot = torch.nn.functional.one_hot(labels, logits.size(1) + 1)[:, :-1].to(logits)
    losses = torchvision.ops.sigmoid_focal_loss(logits, one_hot, alpha, gamma)
    return losses * torch.cat([weight, weight.new_ones(1)])[labels, None]


def softmax_oracle(logits, labels, gamma, alpha, weight):
    hit = logits.softmax(1)[range(len(labels)), labels]
    return -alpha * weight[labels] * (1 - hit) ** gamma * hit.log()


def reference(loss):
    op = OPS[loss.__name__]
    return lambda x, labels, gamma, alpha, weight, how: op.reference(x, labels, weight, gamma, alpha, how)


@every_reduction
@pytest.mark.parametrize(("rows", "classes", "gamma"), [(601, 2, 2), (37, 80, 1.5), (3, 1203, 0)])
@pytest.mark.parametrize(
    ("loss", "oracle"), [(sigmoid_focal_loss, sigmoid_oracle), (softmax_focal_loss, softmax_oracle)]
)
def test_matches_the_formula(device, loss, oracle, rows, classes, gamma, reduction):
    def reduced(*args):
        losses = oracle(*args[:-1])
        return {"none": losses, "mean": losses.sum() / rows, "sum": losses.sum()}[reduction]

    logits = (2 * torch.randn(rows, classes, dtype=torch.float64, device=device)).requires_grad_()
    labels = torch.randint(classes + (loss is sigmoid_focal_loss), (rows,), device=device)
    assert_matches(loss, reduced, logits, labels, gamma, 0.3, torch.rand(classes).to(logits), reduction)


@both_losses
@pytest.mark.parametrize("seed", range(12))
def test_matches_the_reference_on_extreme_logits(device, loss, seed):
    torch.manual_seed(seed)
    rows, classes = int(torch.randint(1, 60, ())), [1, 3, 8, 21, 100][seed % 5]
    logits = sprinkled(3 * torch.randn(rows, classes), [-200.0, -88.0, -30.0, 0.0, 17.0, 90.0])
    logits = relaid(logits.to(device, FLOATS[seed % 4]), ["gaps", "reversed", "shifted"][seed // 4])
    labels = torch.randint(-1, classes, (rows,), dtype=[torch.int64, torch.int8][seed % 2], device=device)
    weight = torch.rand(classes, dtype=FLOATS[seed // 3], device=device) if seed % 3 else None
    settings = [2.0, 0.0, 0.5, 3.0][seed // 3], 0.25, weight, ["none", "none", "mean"][seed % 3]
    assert_matches(loss, reference(loss), logits.requires_grad_(), labels, *settings)


@both_losses
@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_small_losses_keep_their_digits(device, loss, gamma):
    margins = torch.linspace(-25, 25, 1001)
    logits = torch.stack([margins, torch.zeros(1001)], 1).to(device).requires_grad_()
    losses = loss(logits, torch.zeros(1001, dtype=torch.long, device=device), gamma, 1, None, "none")
    slopes = torch.autograd.grad(losses.sum(), logits)[0][:, 0]
    exact = margins.double().requires_grad_()
    wanted = (-exact).sigmoid() ** gamma * (-exact).exp().log1p()
    torch.testing.assert_close(losses.view(1001, -1)[:, 0].cpu().double(), wanted, rtol=5e-6, atol=0)
    torch.testing.assert_close(
        slopes.cpu().double(), *torch.autograd.grad(wanted.sum(), exact), rtol=5e-6, atol=0
    )


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
@pytest.mark.parametrize("huge", [200.0, 1e38, math.inf])
def test_a_huge_logit_costs_its_size_or_nothing(device, gamma, huge):
    logits = torch.tensor([[-huge, -huge], [huge, huge]], device=device, requires_grad=True)
    labels = torch.tensor([0, 0], device=device)
    losses = sigmoid_focal_loss(logits, labels, gamma, 0.25, None, "none")
    torch.testing.assert_close(losses.cpu(), torch.tensor([[huge / 4, 0], [0, huge * 0.75]]))
    assert_close(torch.autograd.grad(losses.sum(), logits)[0], torch.tensor([[-0.25, 0], [0, 0.75]]))

    logits = torch.tensor([[-huge, 0], [0, -huge]], device=device, requires_grad=True)
    losses = softmax_focal_loss(logits, labels, gamma, 0.25, None, "none")
    torch.testing.assert_close(losses.cpu(), torch.tensor([huge / 4, 0]))
    assert_close(torch.autograd.grad(losses.sum(), logits)[0], torch.tensor([[-0.25, 0.25], [0, 0]]))


@both_losses
@pytest.mark.parametrize("gamma", [0.5, 2])
def test_nan_shows_and_stays_in_its_row(device, loss, gamma):
    logits = torch.tensor([[math.nan, 0], [0, math.nan], [1, 2]], device=device, requires_grad=True)
    labels = torch.tensor([0, 0, 0], device=device)
    for result in with_gradients(loss, logits, labels, gamma, 0.25, None, "none"):
        assert result.view(3, -1).isnan().any(1).tolist() == [True, True, False]


@both_losses
@pytest.mark.parametrize("label", [4, 2**32, 2**63 - 1])
def test_a_label_past_the_classes_is_refused_or_on_cuda_names_no_class(device, cuda_kernels, loss, label):
    logits, weight = torch.randn(2, 3, device=device, requires_grad=True), torch.rand(3, device=device)
    labels = torch.tensor([1, label], device=device)
    if cuda_kernels:
        as_negative = lambda x, _, *settings: reference(loss)(x, torch.tensor([1, -1]), *settings)  # noqa: E731
        assert_matches(loss, as_negative, logits, labels, 2.0, 0.25, weight, "none")
    else:
        with pytest.raises(ValueError, match=rf"with 3 classes .* target\[1\] is {label}"):
            loss(logits, labels)


@only_on("cpu")
def test_the_softmax_has_no_background(device):
    with pytest.raises(ValueError, match="at most 2"):
        softmax_focal_loss(torch.ones(1, 3), torch.tensor([3]))


@both_losses
@every_reduction
@pytest.mark.parametrize("shape", [(0, 5), (3, 0)])
def test_empty_inputs_cost_nothing(device, loss, reduction, shape):
    logits, labels = (
        torch.ones(shape, device=device, requires_grad=True),
        torch.full(shape[:1], -1).to(device),
    )
    output, grad = with_gradients(loss, logits, labels, 2, 0.25, None, reduction)
    assert not output.any()
    assert grad.shape == shape


@both_losses
@only_on("cpu", "cuda")
def test_a_long_sum_is_accurate_and_repeats_its_bits(device, loss, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    rows = 100_003 if device.type == "cuda" else 5003
    logits, labels = torch.randn(rows, 21).to(device).requires_grad_(), torch.randint(21, (rows,)).to(device)
    runs = []
    for threads in (1, 3, 5):
        torch.set_num_threads(threads)
        runs.append(with_gradients(loss, logits, labels))
    torch.testing.assert_close(runs[1:], runs[:1] * 2, rtol=0, atol=0)
    exact = reference(loss)(logits.double(), labels, 2, 0.25, None, "mean")
    assert runs[0][0].item() == pytest.approx(exact.item(), rel=1e-6)


@both_losses
@only_on("cuda")
def test_more_than_two_billion_elements(device, loss):
    logits = torch.zeros(2**21 + 2, 1024, dtype=torch.half, device=device)
    logits[-2:].normal_()
    labels = torch.randint(1024, logits.shape[:1], device=device)
    losses = loss(logits.requires_grad_(), labels, reduction="none")[-2:]
    wanted = loss(logits[-2:], labels[-2:], reduction="none")
    assert torch.equal(losses, wanted)
    assert torch.equal(*(torch.autograd.grad(x.sum(), logits)[0][-2:] for x in (losses, wanted)))


@only_on("cpu", "cuda")
def test_half_sums_do_not_overflow_on_the_way_or_under_autocast(device):
    logits, labels = torch.full((100, 80), 20.0).half().to(device), torch.full((100,), 80).to(device)
    assert sigmoid_focal_loss(logits, labels).item() == 1200
    with torch.autocast(device.type, torch.float16):
        assert sigmoid_focal_loss(logits, labels, reduction="sum").item() == pytest.approx(120_000)


@pytest.mark.parametrize(
    ("layer", "loss"), [(SigmoidFocalLoss, sigmoid_focal_loss), (SoftmaxFocalLoss, softmax_focal_loss)]
)
def test_the_layers_keep_their_weights_in_the_state_dict(layer, loss):
    logits, labels, weight = torch.randn(4, 3), torch.tensor([0, 2, 1, 1]), torch.rand(3)
    module = layer(1.5, 0.4, weight, "sum")
    assert module(logits, labels) == loss(logits, labels, 1.5, 0.4, weight, "sum")
    assert list(module.state_dict()) == ["weight"]
    assert repr(module) == f"{layer.__name__}(gamma=1.5, alpha=0.4, reduction=sum)"


@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_a_mean_compiles_for_any_number_of_rows(device):
    compiled = torch.compile(SigmoidFocalLoss(2, 0.25), fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (4, 9):
        logits = torch.randn(rows, 3, device=device, requires_grad=True)
        assert_matches(compiled, sigmoid_focal_loss, logits, torch.randint(4, (rows,), device=device))


@both_losses
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (dict(input=torch.ones(2, 3, 1)), ValueError, r"input must have the shape \(N, C\)"),
        (dict(target=torch.zeros(2)), TypeError, "target must have the dtype"),
        (dict(target=torch.tensor([0])), ValueError, r"target must have the shape \(2\)"),
        (dict(weight=torch.ones(2)), ValueError, r"weight must have the shape \(3\)"),
        (dict(gamma=-1), ValueError, "gamma"),
        (dict(alpha=math.nan), ValueError, "alpha"),
        (dict(reduction="max"), ValueError, "'none', 'mean', 'sum', but got 'max'"),
    ],
)
def test_bad_arguments_are_named(loss, change, error, message):
    with pytest.raises(error, match=message):
        loss(**dict(input=torch.ones(2, 3), target=torch.tensor([0, 1])) | change)
