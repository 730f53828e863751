"""Creates a learner by name."""

from importlib import import_module
from typing import Any

from models.embedding.space import EmbeddingSpace
from models.learning.interface import Learner

# Imported on demand, because each learner loads numba and its compiled functions.
LEARNERS = {
    "openset": "models.openset.learner:OpenSetLearner",
    "gp": "models.gp.learner:GaussianProcessLearner",
    "nullcat": "models.nullcat.learner:NullCategoryLearner",
}


def create_learner(name: str, space: EmbeddingSpace, *, use_constraints: bool = True, **options: Any) -> Learner:
    """Create the learner `name`, a key of LEARNERS.

    Args:
        name: "openset", "gp" or "nullcat".
        space: The space of the vectors that the learner will receive.
        use_constraints: If False, co-occurrences are ignored. User constraints always apply.
        **options: Further keyword arguments of the learner's constructor.
    """
    module_name, _, class_name = LEARNERS[name].partition(":")
    learner: Learner = getattr(import_module(module_name), class_name)(
        space, use_constraints=use_constraints, **options
    )
    return learner
