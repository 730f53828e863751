"""Thresholds of shot detection, tracking and stitching. Those of a detector are in its pack's `DetectorConfig`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ShotConfig:
    """Thresholds of `CutCandidateDetector` and `ShotDetector`. Distances are between frame signatures, in [0, 1]."""

    # Motion is estimated over the longer of these two windows, because many files repeat frames to fill their rate.
    motion_window_frames: int = 3
    motion_window_s: float = 0.26

    # Cut candidates.
    min_candidate_distance: float = 0.035
    candidate_motion_ratio: float = 3.0
    fast_motion_distance: float = 0.06  # Motion above this counts as a camera pan.

    # Cuts.
    min_cut_distance: float = 0.06
    cut_motion_ratio: float = 1.8
    # After a static frame this distance suffices, whatever the motion: in a slide show, every distance is large.
    static_cut_distance: float = 0.16
    max_flash_s: float = 0.35  # An image that returns within this time was interrupted by a flash, not by a cut.
    min_cut_edge_change: float = 0.3  # Below this, the lighting changed and the shot did not.

    # Gradual transitions.
    gradual_windows_s: tuple[float, ...] = (0.4, 0.8, 1.4, 2.2)
    min_gradual_color_distance: float = 0.3
    min_gradual_edge_change: float = 0.5
    # The allowed blend residual grows with the color distance, because a stronger transition may hide more motion.
    residual_per_color_distance: float = 0.28
    max_blend_residual: float = 0.16
    min_blend_progress: float = 0.3
    max_fade_s: float = 1.6

    min_shot_s: float = 0.2
    context_s: float = 2.5  # Frames needed on either side of a time to classify it.


@dataclass(frozen=True, kw_only=True)
class DetectionIntervals:
    """Minimum seconds between two detections of each type."""

    roi_s: float  # Around each tracked face.
    fast_roi_s: float  # The same, while a face or the camera moves fast.
    motion_region_s: float  # At low resolution, on the region that changed.
    full_frame_s: float  # At several scales, on the whole frame, if it changed.


FILE_INTERVALS = DetectionIntervals(roi_s=0.2, fast_roi_s=0.1, motion_region_s=0.45, full_frame_s=3.0)
STREAM_INTERVALS = DetectionIntervals(roi_s=0.12, fast_roi_s=0.12, motion_region_s=0.12, full_frame_s=1.5)
BUSY_STREAM_INTERVALS = DetectionIntervals(roi_s=0.26, fast_roi_s=0.26, motion_region_s=0.26, full_frame_s=4.0)


@dataclass(frozen=True, kw_only=True)
class ExtraSampleConfig:
    """Limits on the extra samples of a track whose best sample is of low quality."""

    max_samples: int = 2  # Per track, in addition to `StitcherConfig.max_samples`.
    min_interval_s: float = 0.25  # A frame nearer to the best sample repeats its errors.
    max_spare_crops: int = 3  # Per tracklet: the best crops other than its sample, which wait unembedded.
    max_quality_score: float = 0.9  # A better crop rarely gives a low-quality sample, so it needs no spare crops.


@dataclass(frozen=True, kw_only=True)
class TrackerConfig:
    """Thresholds of `FaceTracker`. The defaults are for files."""

    intervals: DetectionIntervals = FILE_INTERVALS
    shots: ShotConfig = ShotConfig()
    extra_samples: ExtraSampleConfig = ExtraSampleConfig()
    max_backward_frames: int = 6  # Earlier detection frames through which a new face is tracked backward.
    emit_incrementally: bool = False  # Emit high-scoring tracklets in parts, before they end.

    # Association.
    min_association_iou: float = 0.1
    crowded_iom: float = 0.3  # Two boxes with a higher intersection over minimum could swap identities.
    duplicate_iom: float = 0.5  # Above this, a new detection belongs to a face that is already tracked.
    max_missed_s: float = 0.5  # A missed face is searched for at its last position for this long.
    # Not every frame is decoded, so a cut may precede the first decoded frame of its shot by this much.
    max_frame_skip_s: float = 0.15

    # Constant-velocity motion model.
    max_extrapolation_s: float = 0.3
    velocity_damping: float = 0.8
    fast_heights_per_s: float = 1.8  # A speed above this, in box heights, selects `fast_roi_s`.

    # Association gate. A detection that fails it starts a new tracklet, which only embeddings can link to the old one.
    max_tracklet_s: float = 8.0
    max_patch_step: float = 0.2  # Patch distance to the previous observation; halved for a crowded face.
    max_patch_drift: float = 0.24  # Patch distance to the first observation.
    max_color_drift: float = 0.3  # Distance between the color histograms of the first and the current frame.
    max_pose_allowance: float = 0.16  # Part of a patch distance that a change of head pose may explain.
    patch_contrast_floor: float = 45.0  # Added to a patch's contrast, so that noise in the dark counts for little.

    # Detection is skipped for a stationary face.
    max_stationary_s: float = 0.4
    max_stationary_luma_change: float = 14.0

    # Gains in quality score that justify another crop, and another embedding.
    min_crop_gain: float = 0.01
    min_embedding_gain: float = 0.06


@dataclass(frozen=True, kw_only=True)
class StitcherConfig:
    """Thresholds of `Stitcher`. Displacements are in box sizes."""

    shots: ShotConfig = ShotConfig()
    min_track_s: float = 0.18  # Shorter tracks are discarded.
    max_track_s: float = 600.0  # No further tracklet is linked to a track of this duration.

    # Spatial gate across a gap between two tracklets.
    max_gap_s: float = 1.5
    gating_radius: float = 1.0
    gating_radius_per_s: float = 5.0
    max_size_ratio: float = 1.8

    # Extra similarity required per unit of displacement, and its limit.
    displacement_penalty: float = 0.05
    max_displacement_penalty: float = 0.15

    # A head that turns in place loses similarity, so a contiguous link to or from a profile needs less.
    max_contiguous_gap_s: float = 0.35
    max_contiguous_displacement: float = 0.5
    profile_similarity_factor: float = 0.7

    max_samples: int = 3  # Per track.
    max_quality_drop: float = 0.12  # A sample further below the best one adds more noise than information.
