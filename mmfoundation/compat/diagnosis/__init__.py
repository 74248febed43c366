"""Finding out what stands between a repo and its first training step.

`reading` looks at the source, which shows every missing name at once. `trial` imports the repo in another
process, which shows the rest.
"""

from mmfoundation.compat.diagnosis.boxes import mismatched_boxes
from mmfoundation.compat.diagnosis.reading import Finding, read_for_problems
from mmfoundation.compat.diagnosis.trial import Failure, Trial, trial_of_packages, trials_of

__all__ = [
    "Failure",
    "Finding",
    "Trial",
    "mismatched_boxes",
    "read_for_problems",
    "trial_of_packages",
    "trials_of",
]
