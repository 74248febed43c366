"""Train a model from scratch on drawn data with its repo's train.py, and score it with test.py on other data.

    python tools/learn_drawn.py mmflow FOLDER    a small PWC-Net learns how far a texture has moved
    python tools/learn_drawn.py mmocr FOLDER     DBNet learns to find words

It fails unless the model has learnt. Each takes a few minutes on a CPU.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sweeps import Repo, find_repo
from sweeps.scripts import run_script, scores_in

from mmfoundation import flowread


def _train_and_test(
    repo: Repo, cfg: Any, folder: Path, score: str, seeding: Sequence[str] = (), scoring: Sequence[str] = ()
) -> float:
    config = folder / "small.py"
    cfg.dump(str(config))
    run_script(repo, "train", config, "--work-dir", folder, *seeding)
    checkpoint = max(folder.glob("*.pth"), key=lambda file: file.stat().st_mtime)
    printed = run_script(repo, "test", config, checkpoint, *scoring)
    return scores_in(printed, score)[-1]


def _make_small(pwcnet: Any) -> None:
    """Four levels of the six, which is enough for small images, and a narrow decoder."""
    pwcnet.encoder.out_channels = *pwcnet.encoder.out_channels[:4], 1, 1  # It insists on all six.
    decoder = pwcnet.decoder
    decoder.in_channels.level4 = decoder.in_channels.level6  # The top level sees only the cost volume.
    for level in "level5", "level6":
        del decoder.in_channels[level], decoder.flow_loss.weights[level]
    decoder.densefeat_channels = 32, 32
    features = decoder.in_channels.level2 + sum(decoder.densefeat_channels)
    decoder.post_processor.update(in_channels=features, feat_channels=(32, 32), dilations=(2, 4))


def learn_shifts(repo: Repo, folder: Path, steps: int = 300) -> bool:
    from sweeps.flow import write_shifts

    cfg, pairs = repo.load(repo.examples[0].config), 1000
    files = write_shifts(folder, train=pairs, test=32, side=64)
    unaugmented = "LoadImageFromFile", "LoadAnnotations", "Normalize", "DefaultFormatBundle", "Collect"
    pipeline = [step for step in cfg.data.train.pipeline if step.type in unaugmented]
    train, test = dict(files, pipeline=pipeline), dict(files, pipeline=cfg.data.test.pipeline, test_mode=True)
    cfg.data = dict(
        samples_per_gpu=8, workers_per_gpu=0, persistent_workers=False, train=train, val=test, test=test
    )
    cfg.data.train_dataloader = dict(workers_per_gpu=0)
    cfg.runner.max_iters = cfg.checkpoint_config.interval = steps
    cfg.lr_config.step = [steps * 3 // 4, steps * 7 // 8]
    _make_small(cfg.model)
    # The correlations of images about zero mean something from the first step.
    for step in *pipeline, *cfg.data.test.pipeline:
        if step.type == "Normalize":
            step.update(mean=[128] * 3, std=[255] * 3)
    cfg.optimizer.lr = 2e-3
    cfg.optimizer_config.grad_clip = dict(max_norm=1)  # Adam would long remember the first, huge gradients.
    error = _train_and_test(repo, cfg, folder, "EPE", ["--seed=0"], ["--eval=EPE"])
    flows = [flowread(str(file))[0, 0] for file in sorted(folder.glob("data/*.flo"))[pairs:]]
    motion = np.linalg.norm(flows, axis=1).mean()
    print(f"On {len(flows)} unseen pairs that move {motion:.2f} pixels, the error is {error:.2f} pixels.")
    return bool(error < motion / 2)


def learn_words(repo: Repo, folder: Path, steps: int = 120) -> bool:
    from sweeps.engine_ocr import SIDE, on_words, write_words

    cfg, batch = repo.load(repo.examples[0].config), 4
    read, annotate, *_, pack = cfg.train_dataloader.dataset.pipeline
    cfg.test_dataloader.dataset.pipeline[1].scale = SIDE, SIDE
    cfg.train_dataloader.dataset = on_words(
        write_words(folder / "train", steps * batch)[0], [read, annotate, pack]
    )
    unseen = write_words(folder / "test", 32, seed=1)[0]
    cfg.test_dataloader.dataset = on_words(unseen, cfg.test_dataloader.dataset.pipeline)
    for loader in cfg.train_dataloader, cfg.test_dataloader:
        loader.update(batch_size=batch, num_workers=0, persistent_workers=False)
    cfg.update(val_cfg=None, val_dataloader=None, val_evaluator=None, randomness=dict(seed=0))
    cfg.train_cfg.max_epochs = 1
    score = _train_and_test(repo, cfg, folder, "icdar/hmean")
    print(f"On 32 unseen pages, the F-score of the words is {score:.2f}.")
    return score > 0.9


if __name__ == "__main__":
    lessons = {"mmflow": learn_shifts, "mmocr": learn_words}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repo", choices=lessons)
    parser.add_argument("folder", type=Path, help="for the data, the config and the run")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    sys.exit(not lessons[options.repo](find_repo(options.repo), options.folder.resolve()))
