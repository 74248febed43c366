import shutil
import subprocess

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


@pytest.fixture
def encode(tmp_path):
    """Have ffmpeg make 50 frames, at 25 a second unless the options differ. Frame i has level 5 i."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg, which .ci/run installs")

    def encode(name, options):
        frames = np.arange(0, 250, 5, np.uint8).repeat(32 * 48).tobytes()
        reading = "ffmpeg -v error -f rawvideo -pix_fmt gray -s 48x32 -r 25 -i -"
        writing = f"-pix_fmt yuv420p -g 25 -sc_threshold 0 -threads 1 -qmax 3 {options}"
        subprocess.run([*reading.split(), *writing.split(), tmp_path / name], input=frames, check=True)
        return tmp_path / name

    return encode
