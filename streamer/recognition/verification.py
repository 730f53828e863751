"""Verifies the names of faces in live streams by direct comparison, whatever the learner.

Most faces at a door are strangers, and each is matched again with every new sample, so the confidence that suffices
for a stored track announces some of them under a name. Stored tracks also join the person's clusters, and then raise
the confidence of the next look-alike. A comparison with answered faces, and with faces that match one of those, has
neither fault.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from models.arrays import Bools, Floats
from models.embedding.space import EmbeddingSpace, compute_signal_ratio
from models.learning.interface import NamedBy
from streamer.library import features, people, references, tracks, visits
from streamer.library.database import Transaction
from streamer.protocol.replies import Visit
from streamer.recognition.calibration import ActivePack
from streamer.vision.types import FaceSample

# Likelihood ratios of about 3,000 and 22,000. See "Live matching" in docs/benchmarks.md.
MIN_VERIFIED_LLR = 8.0
# Applies to a face whose own name is only inferred. It is often from the same camera, which makes all faces more alike.
MIN_INDIRECT_LLR = 10.0

type Faces = tuple[Floats, Floats]  # Unit vectors (n, d), and their noise (n,).


class References(NamedTuple):
    """The `answered` faces of a person, and the faces `linked` to them by a match."""

    answered: Faces
    linked: Faces


def compute_match_mask(space: EmbeddingSpace, faces: Faces, other_faces: Faces, min_llr: float) -> Bools:
    """Return, for each of the n `faces`, whether its LLR to one of `other_faces` reaches `min_llr`."""
    if not len(faces[1]) or not len(other_faces[1]):
        return np.zeros(len(faces[1]), bool)
    expected_cosines = np.outer(compute_signal_ratio(faces[1]), compute_signal_ratio(other_faces[1]))
    return np.asarray(space.lookup_llr(faces[0] @ other_faces[0].T, expected_cosines).max(axis=1) >= min_llr)


def create_references(space: EmbeddingSpace, answered: Faces, predicted: Faces) -> References:
    """Return the `answered` faces of a person, with those of their `predicted` faces that match one."""
    mask = compute_match_mask(space, predicted, answered, MIN_VERIFIED_LLR)
    return References(answered, (predicted[0][mask], predicted[1][mask]))


def matches_references(space: EmbeddingSpace, faces: Faces, person_references: References) -> bool:
    """Return True if one of `faces` matches one of `person_references`."""
    return bool(
        compute_match_mask(space, faces, person_references.answered, MIN_VERIFIED_LLR).any()
        or compute_match_mask(space, faces, person_references.linked, MIN_INDIRECT_LLR).any()
    )


class FaceVerifier:
    """Compares faces in the embedding space of the active `pack`."""

    def __init__(self, pack: ActivePack) -> None:
        self._pack = pack

    def pool_samples(self, tx: Transaction, samples: list[FaceSample]) -> Faces:
        """Return the one face that a track with these `samples` would be stored with."""
        return self._pack.pool_samples(tx, samples)

    def load_faces(self, tx: Transaction, track_ids: Iterable[int]) -> Faces:
        """Return the faces of those `track_ids` that have one."""
        _, vectors, noise = features.get_features(tx, features.FACE, track_ids)
        return vectors, noise

    def load_references(self, tx: Transaction, person_id: int) -> References:
        """Return the faces against which the name of `person_id` is verified."""
        answered = self.load_faces(tx, references.list_reference_ids(tx, person_id))
        predicted = self.load_faces(tx, references.list_best_predicted_ids(tx, person_id))
        return create_references(self._pack.get_calibration(tx).space, answered, predicted)

    def verify_visit(self, tx: Transaction, visit_id: int, person_id: int, person_references: References) -> bool:
        """Return True if a track of `visit_id` is answered as `person_id`, or matches their `person_references`.

        The answer that named a stranger also counts for the visits that their group had at that time.
        """
        track_ids = visits.list_track_ids(tx, visit_id, person_id)
        predictions = tracks.get_predictions(tx, track_ids + visits.list_linked_track_ids(tx, visit_id, person_id))
        is_answered = any(row.named_by == NamedBy.ANSWER for row in predictions.values())
        return is_answered or self.verify_faces(tx, self.load_faces(tx, track_ids), person_references)

    def demote_unverified_names(self, tx: Transaction, rows: list[Visit]) -> None:
        """Move each name in `rows` that `verify_visit` does not confirm from `person` to `guess`."""
        references_by_name: dict[str, tuple[int, References]] = {}
        for visit in rows:
            if (name := visit["person"]) is None:
                continue
            if name not in references_by_name:
                person_id = people.get_person_id(tx, name)
                references_by_name[name] = person_id, self.load_references(tx, person_id)
            if not self.verify_visit(tx, visit["id"], *references_by_name[name]):
                visit["person"], visit["guess"] = None, name

    def verify_faces(self, tx: Transaction, faces: Faces, person_references: References) -> bool:
        """Return True if one of `faces` matches one of `person_references`."""
        return matches_references(self._pack.get_calibration(tx).space, faces, person_references)

    def matches_visit(self, tx: Transaction, faces: Faces, visit_id: int) -> bool:
        """Return True if `faces` show the person of `visit_id`. A visit that may have a name needs a closer match."""
        lead = visits.find_lead_track(tx, visit_id)
        min_llr = MIN_VERIFIED_LLR if lead is None or lead.person_id is None else MIN_INDIRECT_LLR
        visit_faces = self.load_faces(tx, visits.list_track_ids(tx, visit_id))
        return bool(compute_match_mask(self._pack.get_calibration(tx).space, faces, visit_faces, min_llr).any())
