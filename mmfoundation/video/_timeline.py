"""When each frame of a video is shown. OpenCV counts and seeks as if frames came at a steady rate."""

import cv2

__all__ = ["frame_times", "shown_at"]

_UNDECODED = [cv2.CAP_PROP_FORMAT, -1]
_TAIL = 4


def shown_at(capture: cv2.VideoCapture) -> float:
    """The time, in milliseconds, of the frame that was grabbed last."""
    return round(capture.get(cv2.CAP_PROP_POS_MSEC), 3)


def frame_times(source: str, header_count: int) -> list[float]:
    """The time of every frame, in order.

    The packets' times are quick to read, and serve if they agree with the header and with the last frames.
    Otherwise packets and frames may not be one to one, and the whole video is decoded.
    """
    packets = sorted(
        time for time in _times(cv2.VideoCapture(source, cv2.CAP_FFMPEG, _UNDECODED)) if time >= 0
    )
    is_plausible = (
        len(set(packets)) == len(packets) and abs(len(packets) - header_count) <= header_count / 100
    )
    if packets and is_plausible:
        capture = cv2.VideoCapture(source)
        capture.set(cv2.CAP_PROP_POS_MSEC, packets[-_TAIL:][0])
        if (tail := _times(capture)) and tail == packets[-len(tail) :]:
            return packets
    return _times(cv2.VideoCapture(source))


def _times(capture: cv2.VideoCapture) -> list[float]:
    return [shown_at(capture) for _ in iter(capture.grab, False)]
