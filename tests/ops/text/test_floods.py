import numpy as np
import pytest
import torch
from op_testing import only_on

from mmfoundation import ops


def grown(labels, sources, admits):
    """Pixel by pixel, with a list for a queue."""
    labels = labels.copy()
    queue = [tuple(pixel) for pixel in np.argwhere(sources & (labels > 0))]
    for y, x in queue:
        for pixel in (y, x + 1), (y + 1, x), (y, x - 1), (y - 1, x):
            is_inside = all(0 <= index < size for index, size in zip(pixel, labels.shape, strict=True))
            if is_inside and not labels[pixel] and admits(pixel, labels[y, x]):
                labels[pixel] = labels[y, x]
                queue.append(pixel)
    return labels


def scattered_labels(random):
    return (random.integers(1, 6, (13, 17)) * (random.random((13, 17)) < 0.06)).astype(np.int32)


@pytest.mark.parametrize("seed", range(3))
def test_contour_expand_floods_the_first_mask(seed):
    random = np.random.default_rng(seed)
    labels, masks = scattered_labels(random), (random.random((3, 13, 17)) < 0.7).astype(np.uint8)
    large = np.where(np.bincount(labels.ravel())[labels] >= 3, labels, 0)
    assert ops.contour_expand(masks, labels, 3, 6) == grown(large, True, lambda at, _: masks[0][at]).tolist()
    assert ops.contour_expand(masks[:1], labels, 3, 6) == large.tolist()


@only_on("cpu", "cuda")
def test_a_tie_goes_to_the_first_kernel_in_raster_order(device):
    labels = torch.tensor([[2, 0, 0, 0, 1]], device=device)
    assert ops.contour_expand(torch.ones(2, 1, 5, device=device), labels, 0, 3) == [[2, 2, 2, 1, 1]]
    assert labels.tolist() == [[2, 0, 0, 0, 1]]


@pytest.mark.parametrize("seed", range(3))
def test_pixel_group_gathers_what_is_near(seed):
    random = np.random.default_rng(seed)
    labels, (mask, contour) = scattered_labels(random), random.random((2, 13, 17)) < 0.8
    score, embedding = random.random((13, 17))[::-1], random.normal(size=(3, 13, 17)).transpose(1, 2, 0)

    def admits(pixel, label):
        return mask[pixel] and np.linalg.norm(embedding[pixel] - embedding[labels == label].mean(0)) < 2

    wanted = grown(labels, contour, admits)
    groups = ops.pixel_group(score, mask, embedding, labels, contour.astype(np.uint8), 7, 2)
    assert len(groups) == 7
    assert groups[0] == groups[6] == [0, 0]
    for label in np.unique(labels)[1:]:
        pixels = np.argwhere(wanted == label)[:, ::-1]
        assert groups[label] == pytest.approx([score[wanted == label].mean(), len(pixels), *pixels.ravel()])


def test_a_pixel_at_the_threshold_stays_out():
    ones, labels = torch.ones(1, 3), torch.tensor([[0, 1, 0]])
    embedding = torch.tensor([[[2.0], [0], [1.5]]])
    assert ops.pixel_group(ones, ones, embedding, labels, ones, 2, 2) == [[0, 0], [1, 2, 1, 0, 2, 0]]


@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (2, 3)])
def test_images_without_kernels(shape):
    ones, labels = np.ones(shape), np.zeros(shape, np.int32)
    assert ops.contour_expand(np.ones((2, *shape)), labels, 1, 1) == labels.tolist()
    assert ops.pixel_group(ones, ones, ones[..., None], labels, ones, 1, 1) == [[0, 0]]


@pytest.mark.parametrize(
    ("labels", "error", "cause"),
    [
        (np.array([[0, 4]]), ValueError, "labels in .* but got 4"),
        (np.array([[-1, 1]]), ValueError, "labels in .* but got -1"),
        (np.array([[0], [1]]), ValueError, r"shape \(1, 2\)"),
        (np.array([[0.5, 1]]), TypeError, "dtype"),
        ([[0, 1]], TypeError, "got list"),
    ],
)
def test_bad_labels(labels, error, cause):
    ones = np.ones((1, 2))
    with pytest.raises(error, match=cause):
        ops.contour_expand(np.ones((2, 1, 2)), labels, 0, 3)
    with pytest.raises(error, match=cause):
        ops.pixel_group(ones, ones, ones[..., None], labels, ones, 3, 1)
