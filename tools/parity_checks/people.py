"""A generated data set."""

import json
from pathlib import Path

import cv2
import numpy as np

__all__ = ["write_people"]


def write_people(
    folder: Path, count: int, seed: int = 0, size: tuple[int, int] | None = None, per_image: int = 2
) -> Path:
    """Write blurred noise with coloured triangles, as COCO's people with boxes, masks and keypoints.

    Without a `size`, each image has sides of its own, around 100 pixels.
    """
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(seed)
    images: list[dict[str, object]] = []
    people: list[dict[str, object]] = []
    zoom = min(size) // 100 if size else 1
    for number in range(count):
        height, width = size or rng.integers(90, 129, 2).tolist()
        img = cv2.blur(rng.integers(0, 256, (height, width, 3), np.uint8), (3, 3))
        for _ in range(per_image):
            w, h = (zoom * rng.integers(25, 50, 2)).tolist()
            x, y = rng.integers(0, (width - w, height - h)).tolist()
            corners = np.array([[x, y], [x + w, y + h // 2], [x, y + h]], np.int32)
            cv2.fillPoly(img, [corners], rng.integers(0, 256, 3).tolist())
            points = np.c_[rng.integers((x, y), (x + w, y + h), (17, 2)), np.full(17, 2)]
            shape = dict(bbox=[x, y, w, h], area=w * h / 2, segmentation=[corners.ravel().tolist()])
            pose = dict(keypoints=points.ravel().tolist(), num_keypoints=17)
            people.append(dict(shape, **pose, id=len(people) + 1, image_id=number, category_id=1, iscrowd=0))
        cv2.imwrite(str(folder / f"{number}.jpg"), img)
        images.append(dict(id=number, file_name=f"{number}.jpg", height=height, width=width))
    dataset = dict(info={}, images=images, annotations=people, categories=[dict(id=1, name="person")])
    (folder / "people.json").write_text(json.dumps(dataset))
    return folder / "people.json"
