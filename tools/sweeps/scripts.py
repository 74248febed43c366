"""Take a config through a repo's own train.py and test.py, each in its own process, and through its API."""

import re
import subprocess
import sys
from pathlib import Path

from mmfoundation import imread
from sweeps.repo import Example, Repo


def run_example(repo: Repo, example: Example, folder: Path) -> None:
    """Raise unless it trains, is scored and drawn from its checkpoint, and infers."""
    cfg, config = repo.load(example.config), folder / "small.py"
    repo.prepare(cfg, folder)
    cfg.dump(str(config))
    run_script(repo, "train", config, "--work-dir", folder / "run")
    checkpoint = max(folder.glob("run/*_1.pth"))

    drawing = ("--show-dir", folder / "drawn") if example.draws else ()
    printed = run_script(repo, "test", config, *example.test_options, checkpoint, *drawing)
    if not scores_in(printed, example.score):
        raise ValueError(f"test.py printed no {example.score}\n{printed}")
    if example.draws and not [*folder.glob("**/drawn/**/*.[jp][pn]g")]:
        raise FileNotFoundError("test.py drew nothing")

    repo.demonstrate(config, checkpoint, folder / "result.png")
    if not imread(folder / "result.png").std():
        raise ValueError("the API drew a blank picture")


def scores_in(printed: str, name: str) -> list[float]:
    """The numbers that follow a score's name, bare or as numpy 2 shows them."""
    return [*map(float, re.findall(rf"{re.escape(name)}\W+(?:np\.float\d+\()?(\d+(?:\.\d+)?)", printed))]


def run_script(repo: Repo, script: str, config: Path, *args: object) -> str:
    """Run one of the repo's tools in the folder of `config`, and return what it prints."""
    command = [sys.executable, repo.root / f"tools/{script}.py", config, *args]
    done = subprocess.run(
        [*map(str, command)], cwd=config.parent, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        last = done.stdout.strip().rpartition("\n")[2]
        raise RuntimeError(f"{script}.py ended with status {done.returncode}: {last}\n{done.stdout}")
    return done.stdout
