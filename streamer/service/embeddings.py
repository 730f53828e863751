"""The handler that reads the face embeddings of tracks."""

import base64
import zlib
from dataclasses import dataclass

from models.embedding.space import EmbeddingSpace
from streamer.library import features, people, queries
from streamer.library.database import Database
from streamer.protocol import replies, requests
from streamer.recognition.calibration import ActivePack
from streamer.service.locator import SourceLocator


def _compute_checksum(space: EmbeddingSpace) -> int:
    return zlib.crc32(b"".join(array.tobytes() for array in space.to_arrays().values()))


@dataclass(frozen=True)
class EmbeddingHandler:
    """Handler for `embeddings`. It is read-only."""

    database: Database
    locator: SourceLocator
    pack: ActivePack

    def list_embeddings(self, request: requests.ListEmbeddings) -> replies.Embeddings:
        """Return the embeddings of a page of the visible tracks that match the request's filters."""
        within = self.locator.resolve_scope(request.source) if isinstance(request.source, str) else None
        with self.database.transaction() as tx:
            page = queries.list_tracks(
                tx,
                after=request.after,
                limit=request.limit,
                source_id=request.source if isinstance(request.source, int) else None,
                within=within,
                person_id=people.get_person_id(tx, request.person) if request.person else None,
            )
            track_ids, vectors, noise = features.get_features(tx, features.FACE, [track["id"] for track in page.rows])
            checksum = _compute_checksum(self.pack.get_calibration(tx).space) if len(track_ids) else None
        return {
            "tracks": track_ids.tolist(),
            "dimensions": vectors.shape[1],
            "vectors": base64.b64encode(vectors.tobytes()).decode(),
            "noise": noise.tolist(),
            "space": checksum,
            "next": page.next_after,
        }
