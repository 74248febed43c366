"""Reading a video as BGR frames, and making one from image files, with OpenCV."""

import functools
import itertools
import operator
import os
import re
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from mmfoundation.image import imread, imwrite
from mmfoundation.utils import StrPath, atomic_path, check_file_exist
from mmfoundation.video._timeline import frame_times, shown_at

__all__ = ["VideoReader", "frames2video"]

_NEAR = 16  # OpenCV's seek itself starts decoding this many frames early.


class VideoReader:
    """A video as a sequence of (H, W, 3) uint8 frames: index it, slice it or iterate over it.

    Frames are numbered in the order in which they are shown, also where the rate varies. For that, the first
    `len` or long jump reads through the file once, in most formats without decoding it.

    Args:
        filename: A file, or an HTTP(S) address.
        cache_capacity: How many of the latest decoded frames to keep.

    Attributes:
        width, height, resolution: The frames' size; `resolution` is (width, height).
        fps, frame_cnt, fourcc: As the file's header gives them. Some formats only estimate the count;
            `len` gives the true one, except of an address.
        vcap: The `cv2.VideoCapture` underneath.
    """

    # Declared here so that they can be found on the class, as mmcv's properties can.
    vcap: Any = None
    width = height = frame_cnt = 0
    fps = fourcc = 0.0

    def __init__(self, filename: StrPath, cache_capacity: int = 10) -> None:
        if cache_capacity < 1:
            raise ValueError(f"cache_capacity must be at least 1, got {cache_capacity}")
        self._name = source = os.fspath(filename)
        self._is_remote = source.startswith(("http://", "https://"))
        if not self._is_remote:
            check_file_exist(source)
            source = os.path.abspath(source)  # Or FFmpeg takes "12:30.mp4" for a protocol.
        self._source = source
        self.vcap = cv2.VideoCapture(source)
        if not self.opened:
            raise ValueError(f"cannot read {self._name}: it is not a video that OpenCV can open")
        self.width = int(self.vcap.get(cv2.CAP_PROP_FRAME_WIDTH))
        self.height = int(self.vcap.get(cv2.CAP_PROP_FRAME_HEIGHT))
        self.frame_cnt = max(int(self.vcap.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.fps = self.vcap.get(cv2.CAP_PROP_FPS)
        self.fourcc = self.vcap.get(cv2.CAP_PROP_FOURCC)
        self._capacity = cache_capacity
        self._frames: dict[int, np.ndarray] = {}
        self._position = 0
        self._grabbed = -1  # The index of the frame that the decoder holds.

    @property
    def resolution(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def opened(self) -> bool:
        return self.vcap.isOpened()

    @property
    def position(self) -> int:
        """The index of the frame that `read` gives next."""
        return self._position

    def read(self) -> np.ndarray | None:
        """Return the next frame, or None after the last."""
        frame = self._fetch(self._position)
        if frame is not None:
            self._position += 1
        return frame

    def get_frame(self, frame_id: int) -> np.ndarray:
        """Return a frame, counted from 0. Reading goes on after it."""
        frame = self._fetch(frame_id) if frame_id >= 0 else None
        if frame is None:
            if not 0 <= frame_id < len(self):
                raise IndexError(f"{self._name} has {len(self)} frames, so none is numbered {frame_id}")
            raise ValueError(f"cannot decode frame {frame_id} of the {len(self)} in {self._name}")
        self._position = frame_id + 1
        return frame

    def current_frame(self) -> np.ndarray | None:
        """Return the frame before `position`, or None at the start."""
        return self._fetch(self._position - 1) if self._position else None

    def cvt2frames(
        self,
        frame_dir: StrPath,
        file_start: int = 0,
        filename_tmpl: str = "{:06d}.jpg",
        start: int = 0,
        max_num: int = 0,
        show_progress: bool = True,
    ) -> None:
        """Write frames as image files.

        Args:
            frame_dir: The folder, made if it is missing.
            file_start: The number of the first file.
            filename_tmpl: Makes a file's name from its number.
            start: The first frame to write.
            max_num: The most frames to write; 0 for all.
            show_progress: Show a progress bar.
        """
        _split_template(filename_tmpl)
        if start < 0 or self._fetch(start) is None:
            raise ValueError(f"{self._name} has {len(self)} frames, so it cannot start at {start}")
        self._position = start
        expected = min(self.frame_cnt - start, max_num or self.frame_cnt)
        with tqdm(total=max(expected, 0), unit="frame", disable=not show_progress) as bar:
            for number in itertools.islice(itertools.count(file_start), max_num or None):
                if (frame := next(self, None)) is None:
                    break
                imwrite(frame, Path(frame_dir, filename_tmpl.format(number)))
                bar.update()

    @functools.cached_property
    def _times(self) -> list[float]:
        return frame_times(self._source, self.frame_cnt)

    def _fetch(self, index: int) -> np.ndarray | None:
        if index not in self._frames:
            if not self.opened:
                raise ValueError(f"{self._name} has been closed")
            if not self._grab(index):
                return None
            decoded, frame = self.vcap.retrieve()
            if not decoded:
                return None
            self._frames[index] = frame
            if len(self._frames) > self._capacity:
                del self._frames[next(iter(self._frames))]
        return self._frames[index].copy()  # Callers draw on their frames.

    def _grab(self, index: int) -> bool:
        """Make the decoder hold a frame. False if there is none of that number."""
        if not 0 < index - self._grabbed <= _NEAR:
            if index >= _NEAR and index >= len(self._times):
                return False
            self._jump(index)
        while self._grabbed < index:
            if not self.vcap.grab():
                return False
            self._grabbed += 1
        return True

    def _jump(self, index: int) -> None:
        """Move the decoder to a known frame that is not after `index`, and as near to it as may be."""
        lead = 0
        while index - lead >= _NEAR and self._index_at:
            self.vcap.set(cv2.CAP_PROP_POS_MSEC, self._times[index - lead])
            landed = self._index_at.get(shown_at(self.vcap)) if self.vcap.grab() else None
            if landed is not None and landed <= index:
                self._grabbed = landed
                return
            lead = 4 * lead or _NEAR
        if lead or index <= self._grabbed:
            self.vcap.open(self._source)  # In some formats, a seek to the start skips frames.
            self._grabbed = -1

    @functools.cached_property
    def _index_at(self) -> dict[float, int]:
        """The frames by their times; empty if times do not tell them apart."""
        indices = {time: index for index, time in enumerate(self._times)}
        return indices if len(indices) == len(self._times) else {}

    def __len__(self) -> int:
        return self.frame_cnt if self._is_remote else len(self._times)  # A stream may never end.

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self.get_frame(i) for i in range(len(self))[index]]
        index = operator.index(index)
        return self.get_frame(index + len(self) if index < 0 and -index <= len(self) else index)

    def __iter__(self) -> "VideoReader":
        self._position = 0
        return self

    def __next__(self) -> np.ndarray:
        frame = self.read()
        if frame is not None:
            return frame
        if self._position < self.frame_cnt:
            ending = f"{self._name} ends after {self._position} frames"
            warnings.warn(f"{ending}, though its header counts {self.frame_cnt}", stacklevel=2)
        raise StopIteration

    next = __next__

    def __enter__(self) -> "VideoReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.vcap.release()


def frames2video(
    frame_dir: StrPath,
    video_file: StrPath,
    fps: float = 30,
    fourcc: str = "XVID",
    filename_tmpl: str = "{:06d}.jpg",
    start: int = 0,
    end: int = 0,
    show_progress: bool = True,
) -> None:
    """Join numbered images of one size into a video. A failure leaves any older file as it was.

    Args:
        frame_dir: The images' folder.
        video_file: Its suffix chooses the container.
        fps: Frames a second.
        fourcc: The codec's four letters, such as "XVID" or "MJPG" for .avi and "mp4v" for .mp4.
        filename_tmpl: Makes a file's name from its number.
        start: The first number.
        end: One past the last number; 0 goes on to the highest in the folder.
        show_progress: Show a progress bar.
    """
    if len(fourcc) != 4 or not fps > 0:
        raise ValueError(f"fourcc must have four letters and fps be positive, got {fourcc!r} and {fps}")
    shape = imread(Path(frame_dir, filename_tmpl.format(start))).shape
    numbers = range(start, end or _highest_number(frame_dir, filename_tmpl) + 1)
    if not numbers:
        raise ValueError(f"end must be above start, got start={start} and end={end}")
    with atomic_path(video_file) as temporary:
        writer = cv2.VideoWriter(str(temporary), cv2.VideoWriter.fourcc(*fourcc), fps, shape[1::-1])
        try:
            if not writer.isOpened():
                raise ValueError(f"OpenCV cannot write {video_file} with the codec {fourcc!r}")
            for number in tqdm(numbers, unit="frame", disable=not show_progress):
                path = Path(frame_dir, filename_tmpl.format(number))
                frame = imread(path)
                if frame.shape != shape:  # OpenCV would leave it out.
                    raise ValueError(f"{path} has shape {frame.shape}, but the first frame has {shape}")
                writer.write(frame)
        finally:
            writer.release()
        if (written := _count_frames(temporary)) < len(numbers):  # The writer reports no errors.
            raise OSError(f"only {written} of {len(numbers)} frames reached {video_file}; is the disk full?")


def _count_frames(path: Path) -> int:
    capture = cv2.VideoCapture(str(path))
    count = sum(1 for _ in iter(capture.grab, False))
    capture.release()
    return count


def _highest_number(frame_dir: StrPath, template: str) -> int:
    first = Path(frame_dir, template)
    prefix, suffix = map(re.escape, _split_template(first.name))
    matches = (re.fullmatch(rf"{prefix} *(\d+){suffix}", name) for name in os.listdir(first.parent))
    return max((int(match[1]) for match in matches if match), default=-1)


def _split_template(template: str) -> list[str]:
    """Return the text before and after the number."""
    parts = re.split(r"\{[^{}]*\}", template)
    if len(parts) != 2:
        raise ValueError(f"filename_tmpl must have one field, as '{{:06d}}.jpg' does, got {template!r}")
    return parts
