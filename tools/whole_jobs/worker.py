"""One side of a job: `python -m whole_jobs.worker LIBRARY FUNCTION OPTIONS`.

It does the job once for each line that it reads, and answers with a line of JSON.
"""

import argparse
import contextlib
import json
import os
import pkgutil
import resource
import sys
import time

from parity_checks.sides import enter

__all__ = ["main"]


def main(library: str, function: str, settings: str) -> None:
    answers, options = sys.stdout, argparse.Namespace(**json.loads(settings))
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        enter(library)
        import cv2
        import numpy as np
        import torch
        from parity_checks.outcomes import seed_all

        cv2.setNumThreads(options.threads)
        torch.set_num_threads(options.threads)
        seed_all(0)
        job = pkgutil.resolve_name(f"whole_jobs.{function}")(options)
        for _ in sys.stdin:
            seed_all(0)
            start = time.perf_counter()
            result = job()  # It ends with numbers on the host, so a GPU has finished.
            seconds = time.perf_counter() - start
            answer = dict(
                seconds=seconds,
                result=np.asarray(result, float).ravel().tolist(),
                peak=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
                torch=torch.__version__,
            )
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
