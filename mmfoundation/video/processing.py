"""Editing videos with the `ffmpeg` program. No shell is involved, and a failure leaves any older output."""

import math
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from mmfoundation.utils import StrPath, atomic_path, check_file_exist, is_filepath, to_2tuple

__all__ = ["concat_video", "convert_video", "cut_video", "resize_video"]

_HIGH_QUALITY = {"crf": 18, "q:v": 2}  # Each encoder heeds one of the two.


class _Packet(NamedTuple):
    decoded_at: float
    shown_at: float
    is_key: bool


def convert_video(
    in_file: StrPath, out_file: StrPath, print_cmd: bool = False, pre_options: str = "", **kwargs: Any
) -> None:
    """Run ffmpeg on one input; raise RuntimeError if it fails.

    Args:
        in_file: A path, or an address that starts with `scheme://`.
        out_file: One file, whose suffix chooses the container. It may be `in_file`.
        print_cmd: Print the command first.
        pre_options: Options for the input, split into words as a shell would.
        **kwargs: Options for the output, each value one argument: `crf=18` is `-crf 18`, `an=True` is
            `-an`, and False or None leaves the option out. `log_level` is `-loglevel`.
    """
    command = _reading(in_file, pre_options)
    for name, value in kwargs.items():
        option = "-loglevel" if name == "log_level" else f"-{name}"
        if value is not None and value is not False:
            command += [option] if value is True else [option, str(value)]
    with atomic_path(out_file) as temporary:
        if print_cmd:
            print(shlex.join([*command, _file_url(out_file)]))
        if status := subprocess.run([*command, _file_url(temporary)]).returncode:
            raise RuntimeError(
                f"ffmpeg could not make {out_file} from {in_file} (status {status}); its log says why"
            )


def resize_video(
    in_file: StrPath,
    out_file: StrPath,
    size: Sequence[int] | None = None,
    ratio: float | Sequence[float] | None = None,
    keep_ar: bool = False,
    log_level: str = "info",
    print_cmd: bool = False,
) -> None:
    """Resize a video. Give either `size` or `ratio`; the other arguments are those of `convert_video`.

    Args:
        size: (width, height). A side of -1 follows the other, and -2 also makes it even.
        ratio: One factor, or one for the (width, height).
        keep_ar: Keep the aspect ratio, fitting inside `size`.
    """
    if (size is None) == (ratio is None):
        raise ValueError(f"give either size or ratio, got size={size} and ratio={ratio}")
    if size is None:
        across, down = map(float, to_2tuple(ratio))
        if not min(across, down) > 0:
            raise ValueError(f"ratio must be positive, got {ratio}")
        scale = f"trunc(iw*{across}):trunc(ih*{down})"
    else:
        width, height = map(int, size)
        scale = f"{width}:{height}" + (":force_original_aspect_ratio=decrease" if keep_ar else "")
    convert_video(in_file, out_file, print_cmd, log_level=log_level, vf=f"scale={scale}")


def cut_video(
    in_file: StrPath,
    out_file: StrPath,
    start: float | None = None,
    end: float | None = None,
    vcodec: str | None = None,
    acodec: str | None = None,
    log_level: str = "info",
    print_cmd: bool = False,
) -> None:
    """Keep the part from `start` to `end`, in seconds.

    A stream with no codec named is copied, which loses no quality. A copy can only start on a key frame,
    though, so elsewhere the pictures are encoded anew, with the container's usual codec.

    A copied part may end a few frames late.

    Raises:
        ValueError: The span holds no frame, or `vcodec="copy"` would miss its start.
    """
    if end is not None and end <= (start or 0):
        raise ValueError(f"end must come after start, got start={start} and end={end}")
    options = _codecs(vcodec, acodec)
    packets = _packets(in_file, "v", end) or _packets(in_file, "a", end)
    span = [packet for packet in packets if (start or 0) <= packet.shown_at < (end or math.inf)]
    if not span:
        raise ValueError(f"{in_file} has no frame between start={start} and end={end}")
    # ffmpeg copies from the first key frame that is decoded, not shown, at `start` or later.
    first = min(span, key=lambda packet: packet.shown_at)
    if start and options["vcodec"] == "copy" and not (first.is_key and first.decoded_at >= start):
        if vcodec:
            raise ValueError(
                f"a copy of {in_file} cannot start at {start} s; leave out vcodec to encode anew"
            )
        options |= {"vcodec": None, **_HIGH_QUALITY}
    convert_video(in_file, out_file, print_cmd, log_level=log_level, ss=start or None, to=end, **options)


def concat_video(
    video_list: Sequence[StrPath],
    out_file: StrPath,
    vcodec: str | None = None,
    acodec: str | None = None,
    log_level: str = "info",
    print_cmd: bool = False,
) -> None:
    """Join files with the same codecs and size end to end. A stream with no codec named is copied."""
    if is_filepath(video_list) or not video_list:
        raise ValueError(f"video_list must be a list of one or more files, got {video_list!r}")
    with tempfile.TemporaryDirectory() as folder:
        playlist = Path(folder, "playlist.txt")
        playlist.write_bytes(b"".join(map(_playlist_line, video_list)))
        # Without -xerror, ffmpeg stops at a file that it cannot read and reports success.
        options = dict(log_level=log_level, xerror=True, **_codecs(vcodec, acodec))
        convert_video(playlist, out_file, print_cmd, "-f concat -safe 0", **options)


def _reading(in_file: StrPath, pre_options: str = "") -> list[str]:
    """The start of an ffmpeg command, up to its input."""
    program = shutil.which("ffmpeg")
    if program is None:
        raise FileNotFoundError("ffmpeg is not on the PATH; install it, such as with: apt install ffmpeg")
    source = os.fspath(in_file)
    url = source if re.match(r"[a-z][a-z\d+]+://", source) else _file_url(source)
    return [program, "-y", "-nostdin", *shlex.split(pre_options), "-i", url]


def _packets(in_file: StrPath, kind: str, end: float | None) -> list[_Packet]:
    """List the first video ("v") or audio ("a") stream up to `end`, without decoding it."""
    stream = ["-map", "0:V:0?" if kind == "v" else "0:a:0?", "-an" if kind == "v" else "-vn", "-sn"]
    limit = [] if end is None else ["-to", str(end)]
    listing = ["-c", "copy", "-copyinkf", "-loglevel", "error", "-f", "framecrc", "-"]
    run = subprocess.run(
        [*_reading(in_file), *stream, *limit, *listing], capture_output=True, errors="replace"
    )
    if not (time_base := re.search(r"^#tb 0: (\S+)", run.stdout, re.MULTILINE)):
        if kind == "v":
            return []
        raise RuntimeError(f"ffmpeg finds neither pictures nor sound in {in_file}: {run.stderr.strip()}")
    tick, packets = Fraction(time_base[1]), []
    # A row is the stream, the two times, the duration, the size, a checksum, and flags unless just "key".
    for decoded, shown, rest in re.findall(r"^0, *(-?\d+), *(-?\d+),(.*)", run.stdout, re.MULTILINE):
        flags = re.search(r"F=(\w+)", rest)
        times = int(decoded) * tick, max(int(decoded), int(shown)) * tick  # A missing time is far below zero.
        packets.append(_Packet(float(times[0]), float(times[1]), not flags or bool(int(flags[1], 16) & 1)))
    return packets


def _playlist_line(path: StrPath) -> bytes:
    check_file_exist(path)
    url = _file_url(path)
    if "\n" in url or "\r" in url:
        raise ValueError(f"ffmpeg cannot join a file with a line break in its path: {url!r}")
    return b"file '%s'\n" % os.fsencode(url).replace(b"'", rb"'\''")


def _codecs(vcodec: str | None, acodec: str | None) -> dict[str, Any]:
    return {"vcodec": vcodec or "copy", "acodec": acodec or "copy"}


def _file_url(path: StrPath) -> str:
    """Name a file so that ffmpeg cannot take it for an option or a protocol."""
    return f"file:{Path(path).expanduser().absolute()}"
