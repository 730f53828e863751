"""The `Learner` protocol and its input and output types.

Track, person and source ids are assigned by the caller. Cluster ids are assigned by the learner. A group is all
clusters of one labeled person, or one unlabeled cluster with those that the user linked to it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple, Protocol

from models.arrays import Doubles, Floats, Ints, Pixels

NO_PERSON = -1
NO_CLUSTER = -1
NO_GROUP = -1
NO_SCOPE = -1
NO_TRACK = -1
SCOPE_ID_LIMIT = 1 << 28  # Scope ids are below this.
CLOTHING_REGION_COUNT = 2  # The torso, then the head.
CLOTHING_SIZE = CLOTHING_REGION_COUNT * 150


def person_to_group_id[Id: (int, Ints)](person_id: Id) -> Id:
    """Return the group id of each `person_id`. NO_PERSON maps to NO_GROUP.

    Labeled groups have odd ids and unlabeled groups even ids, so group ids survive a restart without a table.
    """
    return 2 * person_id + 1


def cluster_to_group_id[Id: (int, Ints)](cluster_id: Id) -> Id:
    """Return the group id of the unlabeled cluster `cluster_id`."""
    return 2 * cluster_id


def group_to_person_id[Id: (int, Ints)](group_id: Id) -> Id:
    """Return the person id of each `group_id`, or NO_PERSON for an unlabeled group and for NO_GROUP."""
    is_labeled = group_id % 2
    return is_labeled * (group_id // 2) + (1 - is_labeled) * NO_PERSON


class NamedBy(IntEnum):
    """The origin of a predicted label. The values are stored in libraries."""

    NOTHING = 0
    ANSWER = 1
    MODEL = 2
    HINT = 3


class SceneContext(NamedTuple):
    """Where and when n tracks appear, and their clothing."""

    # (n,) equal for tracks on one clock: those of a video, of a stream, or of the photos of a directory. Or NO_SCOPE.
    scope_ids: Ints
    start_s: Doubles  # (n,) on the clock of the scope.
    end_s: Doubles  # (n,)
    # (n, CLOTHING_SIZE) for each region, 255 times the square root of a normalized color histogram. Zeros if unknown.
    clothing: Pixels


class Observations(NamedTuple):
    """A batch of n tracks as points of an `EmbeddingSpace`."""

    track_ids: Ints  # (n,)
    vectors: Floats  # (n, d) unit vectors.
    noise: Floats  # (n,) larger for a lower face quality.
    source_ids: Ints  # (n,)
    cluster_ids: Ints  # (n,) as last predicted, to restart without reclustering. NO_CLUSTER for a new track.
    context: SceneContext | None = None


@dataclass(frozen=True)
class TrackLabel:
    """The active annotations of one track, folded into one value."""

    person_id: int = NO_PERSON
    rejected_person_ids: frozenset[int] = frozenset()  # Negative labels.
    ignored: bool = False  # The track gets no label, and its group no further question if it is recognizable.
    skipped: bool = False  # The track gets no further question. Its group may.
    confirmed: bool = False  # The same label was given twice, so a label conflict raises no recheck.
    muted: bool = False  # The group gets no further question, but the track can still get a label.


type TimeRange = tuple[float, float]  # Start and end, in seconds on the clock of a source's tracks.
WHOLE_SOURCE: TimeRange = (-math.inf, math.inf)


class Hint(NamedTuple):
    """A weak label: a name found in the metadata of a source. It covers the source, a time range, or one track."""

    person_id: int
    text_type: int  # The type of the text, such as a file name. Reliability is estimated per type.
    origin_id: int  # Identifies the text. The files of one directory share the origin of its name.
    ambiguous: bool  # The name is also a month, a location or a common word: it can suggest, but not label.
    time_range: TimeRange = WHOLE_SOURCE
    # The one track that it names. Such a hint labels on its own or, if `ambiguous`, once it recurs in the cluster.
    track_id: int = NO_TRACK


class Predictions(NamedTuple):
    """The predictions for a batch of n tracks."""

    track_ids: Ints  # (n,)
    person_ids: Ints  # (n,) NO_PERSON below the confidence threshold.
    confidence: Floats  # (n,) probability that the label is correct; 0 for NO_PERSON.
    named_by: Ints  # (n,) `NamedBy` values.
    group_ids: Ints  # (n,) never negative.
    cluster_ids: Ints  # (n,) to be stored, and passed back in `Observations` after a restart.


class PersonSuggestion(NamedTuple):
    """A candidate label and its probability."""

    person_id: int
    probability: float


@dataclass(frozen=True)
class LabelQuery:
    """A question that the learner selected for the user."""

    track_id: int
    # who: an open question. confirm: is it the first suggestion? recheck: its label conflicts with the embeddings.
    kind: Literal["who", "confirm", "recheck"]
    gain: float  # Expected number of tracks that the answer labels, including this one.
    suggestions: tuple[PersonSuggestion, ...]  # By descending probability.


class FaceMatch(NamedTuple):
    """The prediction for a face that was not added to the learner."""

    person_id: int  # NO_PERSON below the confidence threshold.
    confidence: float
    group_id: int  # NO_GROUP if the face matches no group.


NO_MATCH = FaceMatch(NO_PERSON, 0.0, NO_GROUP)


class Learner(Protocol):
    """Incremental, open-set labeling of tracks.

    The mutators only record their input. They can be called in any order, and each can be reverted.
    `update_predictions` runs the inference.
    """

    def reserve_capacity(self, track_count: int) -> None:
        """Preallocate for `track_count` tracks. Optional: it only avoids copies during `add_tracks`."""

    def add_tracks(self, observations: Observations) -> None:
        """Add `observations`. A track that was added before is removed first."""

    def remove_tracks(self, track_ids: Ints) -> None:
        """Remove `track_ids` with their labels, constraints and co-occurrences. Unknown ids are ignored."""

    def add_cooccurrences(self, track_id_pairs: Ints) -> None:
        """Add pairs (m, 2) of tracks that are visible at the same time: soft cannot-links, which a label overrides."""

    def set_label(self, track_id: int, label: TrackLabel) -> None:
        """Replace the label of `track_id`. `TrackLabel()` clears it."""

    def set_constraint(self, first_track_id: int, second_track_id: int, must_link: bool | None) -> None:
        """Set a user constraint between two tracks: must-link if True, cannot-link if False. None removes it."""

    def set_hints(self, source_id: int, hints: Sequence[Hint]) -> None:
        """Replace the hints of `source_id`. Its tracks may be added before or after."""

    def update_predictions(self) -> Predictions:
        """Process all recorded changes, and return the predictions that are new or changed."""

    def get_questions(self, limit: int, source_ids: Ints | None = None) -> list[LabelQuery]:
        """Return up to `limit` questions as of the last update: best first, and at most one per person.

        With `source_ids`, only the tracks of those sources are asked about and count towards the gain.
        """

    def list_hints(self, track_id: int, person_id: int) -> list[Hint]:
        """Return the hints that name `person_id` and cover `track_id` or its cluster, as of the last update.

        Those that cover the track itself come first. The result is empty for an unknown track.
        """

    def count_unlabeled_people(self, source_ids: Ints | None = None) -> int:
        """Return the number of unlabeled groups with a recognizable track, in `source_ids`, that can be asked about."""

    def match_face(self, vector: Floats, noise: float) -> FaceMatch:
        """Predict the person and group of a unit `vector` (d,) with `noise`, without adding it."""
