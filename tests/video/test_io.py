import subprocess
import sys

import numpy as np
import pytest

from mmfoundation.compat.cache import Cache
from mmfoundation.image import imread, imwrite
from mmfoundation.video import VideoReader, frames2video


def numbers(frames):
    return [round(frame.mean() / 10) for frame in frames]


@pytest.mark.parametrize(("name", "fourcc"), [("a.avi", "XVID"), ("é 12:30.MP4", "mp4v")])
def test_reading_in_any_order(clip, monkeypatch, name, fourcc):
    monkeypatch.chdir(clip.parent)
    frames2video("frames", name, 10, fourcc)
    with VideoReader(name, cache_capacity=2) as video:
        assert (len(video), video.resolution, video.fps, video.current_frame()) == (20, (48, 32), 10, None)
        order = np.random.default_rng(0).integers(-20, 20, 40)
        assert numbers(video[i] for i in order) == list(order % 20)
        assert numbers([*video[9:2:-3], video.read(), video.current_frame()]) == [9, 6, 3, 4, 4]
        assert numbers(video) == list(range(20))
        assert (video.position, video.read()) == (20, None)
        for index in 20, -21:
            with pytest.raises(IndexError, match=str(index)):
                video[index]
    with pytest.raises(ValueError, match="closed"):
        video[0]


def test_drawing_on_a_frame_leaves_the_video_alone(clip):
    video = VideoReader(clip)
    video[3][:] = 255
    assert numbers([video[3]]) == [3]


def test_broken_videos(clip):
    clip.write_bytes(clip.read_bytes()[:-1500])
    video = VideoReader(clip)
    with pytest.warns(UserWarning, match="header counts 20"):
        assert 0 < len(list(video)) < 20
    with pytest.raises(IndexError, match="numbered 19"):
        video[19]
    clip.write_text("not a video")
    with pytest.raises(ValueError, match=clip.name):
        VideoReader(clip)
    with pytest.raises(FileNotFoundError):
        VideoReader(clip.with_name("missing.avi"))


def test_to_frames_and_back(clip, tmp_path):
    video = VideoReader(clip)
    video.get_frame(9)
    video.cvt2frames(tmp_path / "out", 7, "cam2_{}.png", max_num=5)
    assert numbers(imread(tmp_path / f"out/cam2_{i}.png") for i in range(7, 12)) == [0, 1, 2, 3, 4]
    imwrite(video[0], tmp_path / "out/cover99.png")
    frames2video(tmp_path / "out", tmp_path / "new.avi", filename_tmpl="cam2_{}.png", start=8)
    assert numbers(VideoReader(tmp_path / "new.avi")) == [1, 2, 3, 4]


def test_a_failure_leaves_the_old_video(clip, tmp_path):
    before, frames = clip.read_bytes(), tmp_path / "frames"
    with pytest.raises(ValueError, match="codec"):
        frames2video(frames, tmp_path / "clip.unknown")
    imwrite(np.zeros((8, 8, 3), np.uint8), frames / "000005.jpg")
    with pytest.raises(ValueError, match="000005"):
        frames2video(frames, clip)
    (frames / "000005.jpg").unlink()
    with pytest.raises(FileNotFoundError, match="000005"):
        frames2video(frames, clip)
    assert clip.read_bytes() == before
    assert set(tmp_path.iterdir()) == {clip, frames}


def test_a_full_disk_leaves_the_old_video(tmp_path):
    for number, frame in enumerate(np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8)):
        imwrite(frame, tmp_path / f"{number:06d}.jpg")
    (tmp_path / "out.avi").write_bytes(b"old")
    script = (
        "import resource; from mmfoundation.video import frames2video\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))\n"
        "frames2video('.', 'out.avi', fourcc='MJPG', show_progress=False)"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "is the disk full?" in run.stderr
    assert (tmp_path / "out.avi").read_bytes() == b"old"


def test_mmcvs_cache_drops_the_oldest():
    cache = Cache(2)
    for value, key in enumerate("abbc"):
        cache.put(key, value)
    assert (cache.size, [cache.get(key) for key in "abc"]) == (2, [None, 1, 3])


SLOWING = "-vf setpts=N*(1+N/25) -vsync vfr"


@pytest.mark.filterwarnings("ignore:.*its header counts")
@pytest.mark.parametrize(
    ("name", "options", "first"),
    [
        ("varying.mp4", SLOWING, 0),
        ("varying.mkv", SLOWING, 0),
        ("trimmed.mp4", "-output_ts_offset -0.4", 10),
        ("no_seeking.ts", "-bf 2", 0),
        ("low_count.mpg", "-bf 2", 0),
        ("no_count.h264", "", 0),
    ],
)
def test_every_frame_is_reached_whatever_the_header_says(encode, tmp_path, name, options, first):
    def levels(frames):
        return [round(frame.mean() / 5) for frame in frames]

    video, expected = VideoReader(encode(name, options), cache_capacity=1), list(range(first, 50))
    video.cvt2frames(tmp_path / "frames", show_progress=False)
    assert len(list((tmp_path / "frames").iterdir())) == len(video) == len(expected)
    assert levels(video) == levels(video) == expected
    order = [35, 17, -1, 0, 38, 37, 20, 3]
    assert levels(video[i] for i in order) == [expected[i] for i in order]
