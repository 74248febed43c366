"""Each transform on a sample small enough to work out by hand."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from mmfoundation import transforms as T
from mmfoundation.image import imread, imwrite


@pytest.fixture
def sample():
    labels = np.arange(24, dtype=np.uint8).reshape(4, 6)
    return dict(
        img=np.dstack([labels, labels + 30, labels + 90]),
        gt_seg_map=labels,
        gt_bboxes=np.array([[1, 0, 7, 3]], np.float32),
        gt_keypoints=np.array([[[0, 1, 2], [3, 2, 1]]], np.float32),
    )


def test_resize_moves_everything_and_leaves_the_callers_arrays(sample):
    out = T.Resize([12, 4])(dict(sample))
    assert (out["img_shape"], out["scale_factor"]) == ((4, 12), (2, 1))
    assert_array_equal(out["gt_seg_map"], sample["gt_seg_map"].repeat(2, axis=1))
    assert out["gt_bboxes"].tolist() == [[2, 0, 12, 3]]
    assert out["gt_keypoints"].tolist() == [[[0, 1, 2], [6, 2, 1]]]
    assert sample["gt_keypoints"][0, 1, 0] == 3
    out = T.Resize(scale_factor=3, keep_ratio=True, clip_object_border=False)(sample)
    assert (out["img_shape"], out["gt_bboxes"].tolist()) == ((12, 18), [[3, 0, 21, 9]])


def test_random_resizes_cover_their_ranges(sample):
    def shapes(transform):
        return {transform(dict(sample))["img_shape"] for _ in range(60)}

    np.random.seed(0)
    assert shapes(T.RandomResize([(3, 8), (4, 7)])) == {(7, 3), (7, 4), (8, 3), (8, 4)}
    assert shapes(T.RandomResize((2, 2), ratio_range=(1, 2))) == {(2, 2), (3, 3)}
    assert shapes(T.RandomChoiceResize([[3, 2], (12, 100)], keep_ratio=True)) == {(2, 3), (12, 18)}


def test_flip_mirrors_everything_and_swaps_labels_in_a_copy(sample):
    out = T.RandomFlip(1, "diagonal", swap_seg_labels=[(0, 23)])(dict(sample))
    assert_array_equal(out["img"], sample["img"][::-1, ::-1])
    assert out["gt_bboxes"].tolist() == [[-1, 1, 5, 4]]
    assert out["gt_keypoints"].tolist() == [[[6, 3, 2], [3, 2, 1]]]
    assert out["gt_seg_map"][0, :2].tolist() == [0, 22]
    assert sample["gt_seg_map"][0, 0] == 0
    assert T.RandomFlip(0)(sample)["flip"] is False


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        (dict(size=(7, 5)), (5, 7)),
        (dict(size_divisor=4), (4, 8)),
        (dict(size_divisor=4, pad_to_square=True), (8, 8)),
    ],
)
def test_pad(sample, options, shape):
    out = T.Pad(pad_val=114.0, **options)(sample)
    assert out["img_shape"] == out["gt_seg_map"].shape == shape
    assert (out["img"][-1, -1].tolist(), out["gt_seg_map"][-1, -1]) == ([114] * 3, 255)


def test_center_crop(sample):
    out = T.CenterCrop(2)(dict(sample))
    assert out["gt_seg_map"].tolist() == [[8, 9], [14, 15]]
    assert out["gt_bboxes"].tolist() == [[0, 0, 2, 2]]
    assert out["gt_keypoints"].tolist() == [[[0, 0, 0], [1, 1, 1]]]
    assert T.CenterCrop((2, 5))(dict(sample))["img_shape"] == (4, 2)
    assert T.CenterCrop((2, 5), auto_pad=True)(sample)["gt_seg_map"][:, 0].tolist() == [2, 8, 14, 20, 255]


def test_colours(sample):
    grey = T.RandomGrayscale(1, keep_channels=True, channel_weights=(2, 1, 1))(dict(sample))["img"]
    assert_array_equal(grey, np.dstack([sample["gt_seg_map"] + 30] * 3))
    assert T.Normalize([80, 30, 1], [2, 1, 1])(sample)["img"][0, 0].tolist() == [5, 0, -1]


def test_loading(sample, tmp_path):
    paths = dict(img_path=tmp_path / "猫.png", seg_map_path=tmp_path / "labels.png")
    imwrite(sample["img"], paths["img_path"], backend_args=dict(backend="local"))
    imwrite(sample["gt_seg_map"], paths["seg_map_path"])
    instances = [dict(bbox=[1, 0, 7, 3], bbox_label=5, keypoints=[0, 1, 2, 3, 2, 1])]
    load = T.Compose([T.LoadImageFromFile(backend_args={}), T.LoadAnnotations(True, True, True, True)])
    out = load(dict(instances=instances, **paths))
    for key, value in sample.items():
        assert_array_equal(out[key], value, strict=True)
    assert (out["gt_bboxes_labels"].tolist(), out["ori_shape"]) == ([5], (4, 6))
    assert load(dict(instances=[], **paths))["gt_keypoints"].shape == (0, 0, 3)
    uri = paths["seg_map_path"].as_uri()
    assert_array_equal(imread(uri, "unchanged", backend_args={}), sample["gt_seg_map"])

    paths["img_path"].write_bytes(b"")
    with pytest.raises(ValueError, match=r"猫\.png"):
        load(paths)
    assert T.LoadImageFromFile(ignore_empty=True)(paths) is None


def test_tensors(sample):
    pipeline = T.Compose([T.RandomFlip(1), T.ImageToTensor(["img"]), T.ToTensor(["gt_seg_map", "meta.id"])])
    out = pipeline(dict(sample, meta=dict(id=7)))
    assert out["img"].is_contiguous()
    assert out["img"][:, 0, 0].tolist() == [5, 35, 95]
    assert (out["gt_seg_map"][0, 0], out["meta"]["id"].tolist()) == (5, [7])
    dtypes = [T.to_tensor(value).dtype for value in (0.5, [1], np.int16(1))]
    assert dtypes == [torch.float32, torch.int64, torch.int16]
    with pytest.raises(KeyError, match=r"img\.x"):
        T.ToTensor("img.x")(sample)
    with pytest.raises(TypeError, match="from str"):
        T.to_tensor("1")


def test_each_view_starts_from_the_same_sample(sample):
    def pack(results):
        return dict(
            inputs=results["img_shape"], data_sample=results["gt_keypoints"][0, 1, 0] + results["flip"]
        )

    out = T.MultiScaleFlipAug(pack, scale_factor=[2.0, 3.0], allow_flip=True)(sample)
    assert out == dict(inputs=[(8, 12), (8, 12), (12, 18), (12, 18)], data_sample=[6, 7, 9, 10])

    config = [[dict(type="Resize", scale=side) for side in (2, 3)], [T.RandomFlip(0), T.RandomFlip(1)]]
    out = T.TestTimeAug(config)(sample)
    assert (out["scale"], out["flip"]) == ([(2, 2), (2, 2), (3, 3), (3, 3)], [False, True] * 2)
    assert T.TestTimeAug([[T.Resize(2), T.RandomFlip(0)]])(sample)["scale"] == [(2, 2), None]
    assert config[0][0] == dict(type="Resize", scale=2)
    with pytest.raises(TypeError, match="must return a dict, got NoneType"):
        T.TestTimeAug([[lambda _: None]])(sample)


def test_a_pipeline_pickles_and_shows_its_settings():
    pipeline = T.Compose(
        [dict(type="RandomChoiceResize", scales=[(1, 2)]), dict(type="ToTensor", keys=["a"])]
    )
    assert repr(pickle.loads(pickle.dumps(pipeline))) == (
        "Compose(transforms=[RandomChoiceResize(scales=[(1, 2)], resize_cfg={'type': 'Resize'}), "
        "ToTensor(keys=['a'])])"
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (dict(type="Resize"), "scale or scale_factor"),
        (dict(type="Resize", scale=(1, 2, 3)), "scale must be a number or a pair"),
        (dict(type="RandomResize", scale=(1, 2)), "needs ratio_range"),
        (dict(type="RandomResize", scale=[(1, 2)]), "or two of them"),
        (dict(type="RandomChoiceResize", scales=[]), "scales must be"),
        (dict(type="Pad"), "either size"),
        (dict(type="Pad", size=(1, 1), size_divisor=2), "either size"),
        (dict(type="CenterCrop", crop_size=0), "must be positive"),
        (dict(type="RandomFlip"), "from 0 to 1, got None"),
        (dict(type="RandomFlip", prob=[0.5, 0.2]), "one number for each"),
        (dict(type="RandomFlip", prob=0.5, direction="left"), "direction must be one of"),
        (dict(type="RandomChoice", transforms=[[], []], prob=[0.5, 0.4]), "sum to 1"),
        (dict(type="RandomApply", transforms=[], prob=50), "from 0 to 1"),
        (dict(type="Compose", transforms=["Resize"]), "a config or a callable"),
        (dict(type="TestTimeAug", transforms=[dict(type="Resize")]), "list of lists"),
        (dict(type="KeyMapper", remapping={}, auto_remap=True), "not both"),
        (dict(type="LoadImageFromFile", file_client_args={}, backend_args={}), "not both"),
    ],
)
def test_bad_settings_fail_as_the_pipeline_is_built(config, message):
    with pytest.raises((TypeError, ValueError), match=message):
        T.TRANSFORMS.build(config)


def test_views_keep_the_key_that_the_toolboxes_pack(sample):
    def pack(results):
        return dict(inputs=results["img_shape"], data_samples=results["flip"])

    views = T.MultiScaleFlipAug(pack, scale_factor=2.0, allow_flip=True)(sample)
    assert views == dict(inputs=[(8, 12)] * 2, data_samples=[False, True])
    with pytest.raises(KeyError, match="inputs"):
        T.MultiScaleFlipAug([])(sample)
