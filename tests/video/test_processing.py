import shutil

import pytest

from mmfoundation.video import VideoReader, concat_video, convert_video, cut_video, resize_video

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg, which .ci/run installs")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def numbers(path):
    return [round(frame.mean() / 10) for frame in VideoReader(path)]


@pytest.mark.parametrize("name", ["my clip (1).avi", "-é.avi", "12:30.avi", 'Ann\'s "$5" & 10%d; \\#.avi'])
def test_names_stay_text(clip, name):
    convert_video(clip, name, vcodec="copy", an=True, vn=False, log_level="error")
    concat_video([name, clip], "both.avi")
    assert numbers("both.avi") == [*range(20)] * 2
    cut_video(name, name, 0.5, 1.2)
    assert numbers(name) == [*range(5, 12)]


@pytest.mark.parametrize(
    ("options", "size"),
    [
        (dict(size=(24, 24)), (24, 24)),
        (dict(size=(24, 24), keep_ar=True), (24, 16)),
        (dict(ratio=(0.5, 2)), (24, 64)),
    ],
)
def test_resize(clip, options, size):
    resize_video(clip, "new/small.avi", **options)
    assert VideoReader("new/small.avi").resolution == size


def test_a_named_codec_is_used(clip, capsys):
    cut_video(clip, "cut.avi", end=1, vcodec="ffv1", print_cmd=True)
    assert int(VideoReader("cut.avi").fourcc).to_bytes(4, "little").lower() == b"ffv1"
    assert "-vcodec ffv1" in capsys.readouterr().out


def test_a_failure_leaves_the_old_output(clip, tmp_path):
    old = shutil.copy(clip, tmp_path / "old.avi")
    (tmp_path / "broken.avi").write_text("not a video")
    with pytest.raises(RuntimeError, match="broken"):
        convert_video("broken.avi", old)
    with pytest.raises(RuntimeError, match="old"):
        concat_video([clip, "broken.avi"], old)
    with pytest.raises(FileNotFoundError, match="missing"):
        concat_video([clip, "missing.avi"], old)
    assert old.read_bytes() == clip.read_bytes()


def test_without_ffmpeg(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="install"):
        convert_video("a.avi", "b.avi")


@pytest.mark.parametrize(
    ("options", "start", "is_copied"), [("-bf 0", 1, True), ("", 1, False), ("", 0.4, False)]
)
def test_a_cut_holds_its_span(encode, capsys, options, start, is_copied):
    cut_video(encode("a.mp4", options), "cut.mp4", start, start + 0.4, log_level="error", print_cmd=True)
    assert [round(frame.mean() / 5) for frame in VideoReader("cut.mp4")] == [
        25 * start + i for i in range(10)
    ]
    assert ("-vcodec copy" in capsys.readouterr().out) == is_copied


def test_a_cut_that_would_miss_its_span_is_refused(encode):
    video = encode("a.mp4", "")
    before = video.read_bytes()
    with pytest.raises(ValueError, match="no frame"):
        cut_video(video, video, 50, 60)
    with pytest.raises(ValueError, match="cannot start"):
        cut_video(video, video, 0.4, vcodec="copy")
    assert video.read_bytes() == before
