"""The general repairs for devices, channels and samplers, on a few lines of the kind that repos have."""

import textwrap

import cv2
import numpy as np
import pytest
import torch
from sweeps.pretence import MixedDevices, pretend_cuda

from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.general import GENERAL
from mmfoundation.compat.repos import records_of


def run(text, repairs=GENERAL, **names):
    repaired = apply_repairs(textwrap.dedent(text).lstrip("\n"), repairs)
    assert not apply_repairs(repaired.after.text, repairs).counts
    exec(repaired.compile("repo.py"), names)
    return names["got"]


@pytest.mark.parametrize(
    "text",
    [
        "got = torch.arange(3)[scores > 1]",
        "labels = torch.arange(3).view(1, -1).expand(2, 3).reshape(-1); got = labels[:3][scores > 1]",
        "got = torch.zeros(3); got[scores > 1] = scores[1:]",
        "got = scores.cpu()[scores.argsort()]",
    ],
)
def test_a_cpu_tensor_takes_indices_from_a_gpu(text):
    scores = torch.tensor([1.0, 3, 2])
    expected = run(text, [], torch=torch, scores=scores).tolist()
    with pretend_cuda() as pretence:
        with pretence.checked():
            assert run(text, torch=torch, scores=scores.cuda()).tolist() == expected
        with pytest.raises(MixedDevices), pretence.checked():
            run(text, [], torch=torch, scores=scores.cuda())


@pytest.mark.parametrize("channels", [17, 129, 133])
@pytest.mark.parametrize(
    "call", ["resize(maps, (9, 5))", "warpAffine(maps, shift, (9, 5), flags=cv2.INTER_LINEAR)"]
)
def test_opencv_takes_a_channel_for_each_joint(call, channels):
    maps = np.random.default_rng(0).random((channels, 6, 7), np.float32).transpose(1, 2, 0)
    shift = np.array([[1, 0, 0.5], [0, 1, 0.25]])
    got = run(f"import cv2; got = cv2.{call}", maps=maps, shift=shift)
    apart = [
        run(f"import cv2; got = cv2.{call}", [], maps=maps[..., n], shift=shift) for n in range(channels)
    ]
    np.testing.assert_allclose(got, np.dstack(apart), atol=1e-5)


def test_opencv_keeps_its_other_errors_and_pictures_are_left_alone():
    with pytest.raises(cv2.error, match="inv_scale"):
        run("import cv2; got = cv2.resize(maps, (0, 0))", maps=np.zeros((2, 2, 133)))
    assert not apply_repairs("import cv2; cv2.resize(results['img'], size)", GENERAL).counts


def test_only_torchs_sampler_loses_its_argument():
    text = """
    from torch.utils.data import Sampler, SequentialSampler

    class ByVideo(Sampler[int]):
        def __init__(self, videos):
            super(ByVideo, self).__init__(data_source=videos)
            self.videos = videos

    class InOrder(SequentialSampler):
        def __init__(self, videos):
            super().__init__(videos)

    got = ByVideo('ab').videos, list(InOrder('ab'))
    """
    assert run(text) == ("ab", [0, 1])


def test_mmflow_saves_the_flow_in_each_result_and_correlates_on_the_cpu():
    text = """
    for r in {"flow": 1}, {"flow_fw": 2, "flow_bw": 0}, 3:
        assert not isinstance(m, Correlation), "no kernel"
        write_flow(r, "saved")
        visualize_flow(r, "drawn")
    """
    savers = dict.fromkeys(["write_flow", "visualize_flow"], lambda flow, file: saved.append(flow))
    repairs, saved = [own.repair for own in records_of("mmflow")[0].repairs], []
    assert run(text, repairs, got=saved, m=1, Correlation=int, **savers) == [1, 1, 2, 2, 3, 3]
