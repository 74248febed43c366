import numpy as np
import pytest

from mmfoundation.image import imwrite
from mmfoundation.video import frames2video


@pytest.fixture
def clip(tmp_path):
    """Two seconds at 10 frames a second, made from `frames/`. Frame i has the grey level 10 i."""
    for i in range(20):
        imwrite(np.full((32, 48, 3), 10 * i, np.uint8), tmp_path / f"frames/{i:06d}.jpg")
    frames2video(tmp_path / "frames", tmp_path / "clip.avi", 10, "MJPG", show_progress=False)
    return tmp_path / "clip.avi"
