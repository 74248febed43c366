"""mmdet3d 1 changed what the numbers of a box mean. Code for the old boxes still runs on it."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from mmfoundation.compat import repos
from mmfoundation.compat.checkout import Checkout
from mmfoundation.compat.stand_ins.mmdet3d_ops import RELEASES

__all__ = ["mismatched_boxes"]

_WRITES_OLD = re.compile(rb"^[^#\n]*\bdims,\s*-rots\s*-\s*np\.pi\s*/\s*2", re.MULTILINE)
#: A fork that has been ported to version 1 may keep its converter, and turn its own results back.
_READS_OLD = re.compile(rb"^[^#\n]*-box_yaw\s*-\s*np\.pi\s*/\s*2", re.MULTILINE)


def mismatched_boxes(checkout: Checkout) -> Iterator[str]:
    """A problem if the checkout writes old boxes, and leaves their scoring to an installed mmdet3d 1."""
    spec = find_spec("mmdet3d")
    release = repos.release_at(Path(spec.origin).parent) if spec and spec.origin else None
    has_its_own = any(own.folder.name == "mmdet3d" for own in checkout.releases)
    if has_its_own or not (release and release.version) or release.is_among(RELEASES):
        return
    texts = {file: file.read_bytes() for file in checkout.files}
    writers = [file for file, text in texts.items() if "nusc" in file.name and _WRITES_OLD.search(text)]
    if writers and not any(map(_READS_OLD.search, texts.values())):
        yield (
            f"{writers[0].relative_to(checkout.folder)} writes the boxes of mmdet3d 0.17, in which {release} "
            "mistakes the width, length and yaw. It will run, but score wrongly. "
            "To mend it: mmfoundation install mmdet3d==0.17.1"
        )
