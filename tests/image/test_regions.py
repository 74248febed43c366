import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mmfoundation.image import cutout, imcrop

IMG = np.random.default_rng(0).integers(1, 256, (9, 12, 3), dtype=np.uint8)


def test_crop_includes_the_far_corner_and_clips():
    inner, clipped = imcrop(IMG, [[2, 1, 4.9, 6], [-3, 5, 40, 40]])
    assert_array_equal(inner, IMG[1:7, 2:5])
    assert_array_equal(clipped, IMG[5:])
    assert_array_equal(imcrop(IMG, [4, 2, 7, 3], scale=2), IMG[1:5, 2:10])
    assert imcrop(np.zeros((9, 12, 3, 8)), [0, 0, 1, 2]).shape == (3, 2, 3, 8)
    assert imcrop(IMG, np.empty((0, 4))) == []


def test_a_padded_crop_is_a_crop_of_the_padded_image():
    padded = np.pad(IMG, [(20, 20), (20, 20), (0, 0)], constant_values=7)
    for (x1, x2), (y1, y2) in np.sort(np.random.default_rng(0).integers(-20, 29, (200, 2, 2))):
        expected = padded[y1 + 20 : y2 + 21, x1 + 20 : x2 + 21]
        assert_array_equal(imcrop(IMG, [x1, y1, x2, y2], pad_fill=7), expected, strict=True)


@pytest.mark.parametrize("box", [[0, 0, 1, 1, 0.9], [0, 0, np.nan, 1]])
def test_bad_boxes(box):
    with pytest.raises(ValueError, match="bboxes"):
        imcrop(IMG, box)


def test_cutout_follows_the_seed():
    np.random.seed(0)  # Draws 0.549 and 0.715, so the centre is (y, x) = (4.6, 4.1).
    expected = IMG.copy()
    expected[3:5, 2:6] = 0, 1, 2
    assert_array_equal(cutout(IMG, (2, 4), (0, 1, 2)), expected)
    assert IMG.all()
