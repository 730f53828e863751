"""Recovers the profiles in a photo that score low because the head is bowed or raised, which in profile is a roll."""

import math

from streamer.media.types import Frame
from streamer.packs.interface import Detection, Pack
from streamer.vision.detection import RoiSize
from streamer.vision.face_sample import (
    MIN_PROFILE_WIDTH_PX,
    crop_face,
    embed_crops,
    is_sharp_profile,
    measure_quality,
    verify_crops,
)
from streamer.vision.refinement import detect_in_views
from streamer.vision.rotation import get_face_width
from streamer.vision.types import ScoredFaceSample

PROFILE_VIEW = RoiSize(box_scale=1.8, input_scale=3.2)
TILTS_DEGREES = (0, -15, 15, -30, 30)
MIN_CANDIDATE_SCORE = 0.55


def recover_profile(frame: Frame, candidate: Detection, pack: Pack) -> tuple[Detection, ScoredFaceSample] | None:
    """Return the detection and sample of `candidate` if, at its best tilt, it is a sharp profile or a clear face."""
    detector, config = pack.detector, pack.detector.config
    is_candidate = candidate.score >= MIN_CANDIDATE_SCORE and get_face_width(candidate) >= MIN_PROFILE_WIDTH_PX
    if config.proposal_score is None or not is_candidate:
        return None
    rolls_degrees = [candidate.roll_degrees + tilt for tilt in TILTS_DEGREES]
    views = detect_in_views(frame, candidate, rolls_degrees, PROFILE_VIEW, detector, math.inf)
    best = max(views, key=lambda view: view.score)
    if best.score < config.reject_score:
        return None
    crop = crop_face(frame, best)
    [verified] = verify_crops([crop], detector)
    if verified.score < config.high_score and not is_sharp_profile(measure_quality(crop, verified)):
        return None
    return best, embed_crops([crop], [verified], pack, is_single_frame=True)[0]
