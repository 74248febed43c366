"""Bring the libraries of this checkout up to date with `csrc/`."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from mmfoundation.extension import BuildError  # noqa: E402
from mmfoundation.extension.compiling import install  # noqa: E402
from mmfoundation.extension.libraries import OWN_SOURCES  # noqa: E402

try:
    install(OWN_SOURCES.shipped_libraries(), ROOT / "build" / "native", ROOT / "mmfoundation" / "ops" / "lib")
except BuildError as error:
    sys.exit(str(error))
