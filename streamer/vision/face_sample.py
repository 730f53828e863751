"""From a detection to a stored sample: cropping, flip verification, quality features and embedding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from models.arrays import Doubles, Floats, Pixels
from models.boxes import expand_to_square
from models.descriptors.clothing import PATCH_SIZE_PX, compute_clothing_histograms, compute_patch_region
from models.embedding.quality import FaceQuality
from streamer.media.types import Box, Frame
from streamer.packs.alignment import align_face
from streamer.packs.interface import Detection, Detector, Pack
from streamer.vision.detection import crop_region, detect_in_images, find_best_match
from streamer.vision.rotation import get_face_width, normalize_view, render_view, rotate_box, rotate_detection
from streamer.vision.types import CROP_SCALE, PROFILE_YAW, FaceSample, ScoredFaceSample, create_unknown_clothing

MAX_CROP_PX = 208  # Keeps the face at about the input size of an embedder. Smaller faces are not upscaled.
JPEG_QUALITY = 88
VERIFICATION_INPUT_SCALE = 3.2  # Side of a crop in flip verification, relative to `DetectorConfig.roi_face_px`.
MAX_AUGMENTED_WIDTH_PX = 64  # Flip augmentation benefits narrower faces, and profiles.
# Terms of the quality score.
YAW_PENALTY = 0.15
LOG_WIDTH_WEIGHT = 0.05
FULL_QUALITY_WIDTH_PX = 80
# A full profile has a low embedding norm. False positives that score as high are blurred, or have frontal landmarks.
MIN_PROFILE_YAW = 0.15
MIN_PROFILE_WIDTH_PX = 48
MIN_PROFILE_SHARPNESS = 0.5
PROFILE_SHARPNESS_WEIGHT = 0.1
MIN_PROFILE_SCORE = 0.8  # Of the score after flip verification plus the weighted sharpness.


class ClothingPatch(NamedTuple):
    """The arguments of `compute_clothing_histograms`."""

    image: Pixels
    region: Box


class FaceCrop(NamedTuple):
    """A face that is cropped but not yet embedded, which costs far more.

    Attributes:
        time_s: Time of the frame.
        image: (side, side, 3) BGR, with the face upright at its center.
        detection: In pixels of `image`.
        width_px: Face width in pixels of the source.
        quality_score: Result of `compute_quality_score`.
        clothing_patch: None for a crop that can only become an extra sample.
    """

    time_s: float
    image: Pixels
    detection: Detection
    width_px: float
    quality_score: float
    clothing_patch: ClothingPatch | None


class CandidateCrop(NamedTuple):
    """A crop of an ended tracklet, which waits until it is known whether its track needs extra samples.

    Attributes:
        box: (5,) the row of the track boxes at which it was cropped.
        crop: The crop.
        is_embedded: Whether it is a sample of its tracklet.
    """

    box: Doubles
    crop: FaceCrop
    is_embedded: bool


def crop_face(frame: Frame, detection: Detection, *, with_clothing: bool = True) -> FaceCrop:
    """Crop the face of `detection`, whose coordinates are pixels of `frame`, and rotate it upright."""
    region, roll_degrees = expand_to_square(detection.box, CROP_SCALE), detection.roll_degrees
    image = crop_region(frame, region, min(1.0, MAX_CROP_PX / float(region[2])), roll_degrees)
    detection = rotate_detection(detection, region, -roll_degrees)
    scale = len(image) / region[2]
    box = np.concatenate([detection.box[:2] - region[:2], detection.box[2:]]) * scale
    crop_detection = Detection(box, (detection.landmarks - region[:2]) * scale, detection.score)
    width_px, quality_score = float(detection.box[2]), compute_quality_score(detection)
    clothing_patch = _render_clothing_patch(frame, detection.box, roll_degrees) if with_clothing else None
    return FaceCrop(frame.time_s, image, crop_detection, width_px, quality_score, clothing_patch)


def verify_crops(crops: Sequence[FaceCrop], detector: Detector) -> list[Detection]:
    """Run flip verification: average each crop's detection with a detection in its horizontal flip.

    The averaged landmarks are more stable, and a false positive is rarely detected twice.
    """
    input_size_px = (round(VERIFICATION_INPUT_SCALE * detector.config.roi_face_px),) * 2
    images = [_flip_image(np.asarray(cv2.resize(crop.image, input_size_px), np.uint8)) for crop in crops]
    regions = [np.array([0, 0, len(crop.image), len(crop.image)], np.float32) for crop in crops]
    verified = []
    for crop, candidates in zip(crops, detect_in_images(images, regions, detector), strict=True):
        box, landmarks, score, _ = crop.detection
        # The box is centered in the crop, so the flip leaves it unchanged.
        if match := find_best_match(candidates, box):
            landmarks = (landmarks + _flip_landmarks(match.landmarks, len(crop.image))) / 2
        flipped_score = match.score if match else min(score, detector.config.start_score)
        verified.append(Detection(box, landmarks, (score + flipped_score) / 2))
    return verified


def embed_crops(
    crops: Sequence[FaceCrop], verified: Sequence[Detection], pack: Pack, *, is_single_frame: bool
) -> list[ScoredFaceSample]:
    """Embed one batch of crops.

    Args:
        crops: The faces to embed.
        verified: Result of `verify_crops` for `crops`.
        pack: The pack whose detector found the faces.
        is_single_frame: No other frame shows these faces. A high detector score then suffices to accept a face,
            and small faces and profiles get flip augmentation, which doubles their cost.

    Returns:
        One sample per crop, including those whose `is_face` is False.
    """
    if not crops:
        return []
    embedder = pack.embedder
    embeddings = embedder.embed([crop.image for crop in crops], [detection.landmarks for detection in verified])
    qualities = list(map(measure_quality, crops, verified, strict=True))
    is_face = [
        embedder.is_face(detection.score, embedding)
        or (is_single_frame and crop.detection.score >= pack.detector.config.embed_score)
        or (pack.detector.config.proposal_score is not None and is_sharp_profile(quality))
        for crop, detection, embedding, quality in zip(crops, verified, embeddings, qualities, strict=True)
    ]
    if is_single_frame and embedder.config.flip_augmentation:
        indices = [index for index, quality in enumerate(qualities) if is_face[index] and _needs_augmentation(quality)]
        if indices:
            faces = [flip_face(crops[index].image, verified[index].landmarks) for index in indices]
            images, landmarks = zip(*faces, strict=True)
            embeddings[indices] = (embeddings[indices] + embedder.embed(images, landmarks)) / 2
    clothing = list(map(_compute_crop_clothing, crops))
    return [
        ScoredFaceSample(
            time_s=crop.time_s,
            crop_jpeg=encode_jpeg(crop.image, JPEG_QUALITY),
            embedding=embeddings[index],
            quality=np.array(qualities[index], np.float32),
            unit_embedding=embedder.normalize_embedding(embeddings[index]),
            quality_score=crop.quality_score,
            is_face=is_face[index],
            clothing=clothing[index],
        )
        for index, crop in enumerate(crops)
    ]


def create_sample(crop: FaceCrop, verified: Detection, embedding: Floats) -> FaceSample:
    """Return the sample of `crop`, given its result of `verify_crops` and its (D,) raw `embedding`."""
    quality = np.array(measure_quality(crop, verified), np.float32)
    return FaceSample(crop.time_s, encode_jpeg(crop.image, JPEG_QUALITY), embedding, quality)


def flip_face(image: Pixels, landmarks: Floats) -> tuple[Pixels, Floats]:
    """Return the horizontal flip of `image`, and the (5, 2) `landmarks` of its face in the flipped image."""
    return _flip_image(image), _flip_landmarks(landmarks, image.shape[1])


def encode_jpeg(image: Pixels, quality: int) -> bytes:
    """Encode a BGR `image` at a JPEG `quality` from 0 to 100."""
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def compute_quality_score(detection: Detection) -> float:
    """Predict the quality of an embedding without cropping: the detector score less yaw and size penalties."""
    width_ratio = min(get_face_width(detection), FULL_QUALITY_WIDTH_PX) / FULL_QUALITY_WIDTH_PX
    return detection.score - YAW_PENALTY * estimate_yaw(detection.landmarks) + LOG_WIDTH_WEIGHT * math.log(width_ratio)


def measure_quality(crop: FaceCrop, verified: Detection) -> FaceQuality:
    """Return the quality features of `crop`, given its result of `verify_crops`."""
    sharpness = measure_sharpness(crop.image, verified.landmarks)
    return FaceQuality(verified.score, crop.width_px, sharpness, estimate_yaw(verified.landmarks))


def is_sharp_profile(quality: FaceQuality) -> bool:
    """Return True if a face of this `quality` is a profile that is no false positive, whatever its embedding."""
    score, width_px, sharpness, yaw = quality
    is_candidate = yaw >= MIN_PROFILE_YAW and sharpness >= MIN_PROFILE_SHARPNESS and width_px >= MIN_PROFILE_WIDTH_PX
    return is_candidate and score + PROFILE_SHARPNESS_WEIGHT * sharpness >= MIN_PROFILE_SCORE


def measure_sharpness(image: Pixels, landmarks: Floats) -> float:
    """Return the Laplacian's standard deviation in the center of the face with (5, 2) `landmarks` in a BGR `image`.

    It is divided by the contrast of that region, so that a dim face does not count as blurred.
    """
    gray = cv2.cvtColor(align_face(image, landmarks, 56), cv2.COLOR_BGR2GRAY)[14:52, 12:44]
    return float(cv2.Laplacian(gray, cv2.CV_32F).std() / (gray.std() + 1))


def estimate_yaw(landmarks: Floats) -> float:
    """Return the nose's distance from the eyes-to-mouth axis of (5, 2) `landmarks`, in axis lengths, up to 1."""
    left_eye, right_eye, nose, left_mouth, right_mouth = (complex(x, y) for x, y in landmarks.tolist())
    eye_center = (left_eye + right_eye) / 2
    axis = (left_mouth + right_mouth) / 2 - eye_center
    return min(abs(((nose - eye_center) / axis).imag), 1.0) if axis else 1.0


def _render_clothing_patch(frame: Frame, upright_box: Floats, roll_degrees: int) -> ClothingPatch:
    """Render the patch of the face that has `upright_box` in a view at `roll_degrees` about the face's center."""
    region = rotate_box(compute_patch_region(upright_box), upright_box, roll_degrees)
    image = render_view(frame, region, PATCH_SIZE_PX, roll_degrees)
    return ClothingPatch(image, normalize_view(region, frame.size_px, roll_degrees))


def _compute_crop_clothing(crop: FaceCrop) -> Pixels:
    return compute_clothing_histograms(*crop.clothing_patch) if crop.clothing_patch else create_unknown_clothing()


def _needs_augmentation(quality: FaceQuality) -> bool:
    return quality.width_px < MAX_AUGMENTED_WIDTH_PX or quality.yaw > PROFILE_YAW


def _flip_image(image: Pixels) -> Pixels:
    return np.asarray(cv2.flip(image, 1), np.uint8)


def _flip_landmarks(landmarks: Floats, width_px: int) -> Floats:
    """Mirror (5, 2) `landmarks` in an image of `width_px`, and swap the left and right eyes and mouth corners."""
    flipped = landmarks[[1, 0, 2, 4, 3]]
    flipped[:, 0] = width_px - flipped[:, 0]
    return flipped
