"""The interfaces that a model pack implements. Importing this module loads no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from models.arrays import Floats, Pixels

CPU_PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class PackSpec:
    """A picklable description from which a worker loads a pack.

    Attributes:
        name: "sface", "classic", or the name or directory of a custom pack.
        identity: Equal for two packs exactly when their embeddings are comparable. A library stores it.
        files: Every file that the pack reads, already verified.
        cache_directory: Writable directory for optimized models.
        providers: ONNX Runtime execution providers, in order of preference.
        descriptor: Descriptor of the classic pack; None for other packs.
    """

    name: str
    identity: str
    files: tuple[Path, ...]
    cache_directory: Path
    providers: tuple[str, ...] = (CPU_PROVIDER,)
    descriptor: str | None = None


class Detection(NamedTuple):
    """One detected face, in pixel coordinates.

    Attributes:
        box: (4,) left, top, width, height.
        landmarks: (5, 2) eyes, nose and mouth corners, in the order of the ArcFace template.
        score: Detector confidence in [0, 1].
        roll_degrees: Clockwise rotation, from 0 to 359, of the view in which the face was detected as upright. `box`
            stays axis-aligned. A `Detector` always returns 0.
    """

    box: Floats
    landmarks: Floats
    score: float
    roll_degrees: int = 0


@dataclass(frozen=True, kw_only=True)
class DetectorConfig:
    """Input sizes and score thresholds of a detector. Sizes are in pixels of the detector's input.

    An input size is the side of the square whose area an image is scaled to.

    Attributes:
        min_face_px: Smallest face width that is detected reliably.
        max_face_px: Largest face width that is detected reliably.
        roi_face_px: Nominal width of a tracked face; the input size of its ROI is a multiple of it.
        motion_input_px: Input size of a video frame for motion-region detection.
        frame_input_px: Input size of a video frame for full-frame detection.
        photo_input_px: Maximum input size of a photo.
        start_score: Minimum score to start a tracklet. A weaker detection can only extend one.
        high_score: Score above which false positives are rare.
        proposal_score: Score that most faces still reach if they are rotated, or slightly below `min_face_px`. None if
            there is no such score, which disables the search for these faces.
    """

    min_face_px: int
    max_face_px: int
    roi_face_px: int
    motion_input_px: int
    frame_input_px: int = 480
    photo_input_px: int
    start_score: float
    high_score: float
    proposal_score: float | None = None

    @property
    def reject_score(self) -> float:
        """Score after flip verification below which a detection is rejected, whatever its embedding."""
        return (4 * self.start_score + self.high_score) / 5

    @property
    def embed_score(self) -> float:
        """Minimum score to embed a tracklet. In a photo, which has no later frame, it also accepts the face."""
        return (self.start_score + 3 * self.high_score) / 4


@dataclass(frozen=True, kw_only=True)
class EmbedderConfig:
    """Properties of an embedder that extraction depends on.

    Attributes:
        min_link_similarity: Cosine similarity above which two tracklets, close in time and position, are linked.
        flip_augmentation: Whether the embeddings of a face and of its horizontal flip may be averaged.
        low_quality_norm: A track whose best raw embedding has a smaller norm gets extra embeddings, some of them
            flipped. 0 if the norm does not indicate quality.
    """

    min_link_similarity: float
    flip_augmentation: bool = False
    low_quality_norm: float = 0.0


class Detector(Protocol):
    """Face detector. The result for an image does not depend on the other images of its batch."""

    @property
    def config(self) -> DetectorConfig:
        """The detector's input sizes and score thresholds."""

    def detect(self, images: Sequence[Pixels], *, with_proposals: bool = False) -> list[list[Detection]]:
        """Return the faces in each of `images`: (height, width, 3) BGR arrays of any sizes, which are not rescaled.

        `with_proposals` lowers the score threshold to `config.proposal_score`, if that is set.
        """


class Embedder(Protocol):
    """Face embedder. The result for a crop does not depend on the other crops of its batch."""

    @property
    def config(self) -> EmbedderConfig:
        """The embedder's properties that extraction depends on."""

    def embed(self, crops: Sequence[Pixels], landmarks: Sequence[Floats]) -> Floats:
        """Align and embed a non-empty batch of faces.

        Args:
            crops: n unaligned BGR images, each (height, width, 3).
            landmarks: For each crop, the (5, 2) landmarks of its face in pixels of the crop.

        Returns:
            (n, D) raw embeddings.
        """

    def normalize_embedding(self, embedding: Floats) -> Floats:
        """Map a (D,) raw embedding to a unit vector, so that a dot product gives the cosine similarity."""

    def is_face(self, score: float, embedding: Floats) -> bool:
        """Return True if a detection with this `score` and (D,) raw `embedding` is not a false positive."""


@dataclass(frozen=True)
class Pack:
    """A loaded model pack."""

    detector: Detector
    embedder: Embedder
