"""The PROGRS reward pipeline: the final answer decides, and a process score only ranks the solutions that
share an outcome.

>>> import progrs
>>> progrs.verify("1/2", r"So it is \\boxed{0.5}.")
True
>>> group = progrs.Pipeline().score(answer=4, completions=["Answer: 4", "Answer: 5"], scores=[[0.9], [0.7]])
>>> [round(advantage, 3) for advantage in group.advantages]
[1.157, -0.707]

`progrs.trl` and `progrs.verl` bring the pipeline to those trainers, and are imported by name.
"""

from ._callables import Batched
from ._grading import grade, grade_all, verify, verify_all
from ._native import VERSION as __version__
from ._native import ComponentError, ConfigError, opens_think
from ._pipeline import Pipeline
from ._values import AssessedGroup, Outcome, Rollout, ScoredGroup, Verdict

__all__ = [
    "AssessedGroup",
    "Batched",
    "ComponentError",
    "ConfigError",
    "Outcome",
    "Pipeline",
    "Rollout",
    "ScoredGroup",
    "Verdict",
    "__version__",
    "grade",
    "grade_all",
    "opens_think",
    "verify",
    "verify_all",
]
