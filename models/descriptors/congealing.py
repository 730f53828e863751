"""Unsupervised alignment by congealing and funneling (Huang, Jain and Learned-Miller, 2007).

An image is a grid of soft labels. Each iteration of congealing transforms every image of a set to maximize its
likelihood under the set's distribution field, the distribution of labels at each position. The fields of all iterations
form the funnel: a new image is aligned to each of them in turn, from coarse to fine.

A pose is a similarity transform (x, y, rotation, log scale), in pixels and radians. It maps a point of the aligned
face, relative to the image center, to the corresponding point of the image.
"""

import numpy as np

from models.arrays import Doubles, Floats
from models.descriptors.preprocessing import ORIENTATION_COUNT, compute_oriented_gradients
from models.jit import jit

# A gradient of this many times the image's mean magnitude is labeled half edge, half flat.
HALF_EDGE_MAGNITUDE = 1.0
POSE_STEPS = np.array([1.0, 1.0, 0.06, 0.05])
# Bound on each pose parameter, in POSE_STEPS. Without it, the pose of an image with no face would diverge.
MAX_POSE_STEPS = 6.0
FIELD_SMOOTHING = 0.02  # Added to the probability of every label.


def compute_soft_labels(image: Floats) -> Floats:
    """Return the probability (height, width, 8) of an edge of each orientation. The remainder is the label "flat"."""
    gradients = compute_oriented_gradients(image)
    magnitudes = gradients @ np.ones(ORIENTATION_COUNT, np.float32)
    labels: Floats = gradients / (magnitudes + np.float32(HALF_EDGE_MAGNITUDE * magnitudes.mean() + 1e-6))[..., None]
    return labels


def sample_labels(labels: Floats, points: Floats, pose: Doubles) -> Floats:
    """Interpolate `labels` (height, width, 8) at `points` (n, 2) of the aligned face, given `pose`. Returns (n, 8)."""
    samples = np.empty((len(points), ORIENTATION_COUNT), np.float32)
    _interpolate_labels(labels, points, pose, samples)
    return samples


def compute_distribution_field(samples: Floats) -> Floats:
    """Return the log odds (points, 8) of each label in `samples` (images, points, 8), relative to its spatial mean.

    Without subtracting that mean, a pose would gain by covering more of the most frequent label.
    """
    edge_probabilities = samples.mean(axis=0) + np.float32(FIELD_SMOOTHING)
    flat_probabilities = 1 + FIELD_SMOOTHING * (ORIENTATION_COUNT + 1) - edge_probabilities.sum(axis=1, keepdims=True)
    log_odds = np.log(edge_probabilities / np.maximum(flat_probabilities, FIELD_SMOOTHING))
    field: Floats = (log_odds - log_odds.mean(axis=0)).astype(np.float32)
    return field


def congeal_images(images: Floats, points: Floats, iteration_count: int) -> tuple[Floats, Doubles]:
    """Align a set of images to each other.

    Args:
        images: (n, height, width, 8) soft labels.
        points: (points, 2) x and y at which the images are compared, relative to the center.
        iteration_count: Number of iterations.

    Returns:
        The funnel (iteration_count, points, 8) and the poses (n, 4).
    """
    poses = np.zeros((len(images), 4))
    fields = []
    for iteration in range(iteration_count):
        samples = [sample_labels(labels, points, pose) for labels, pose in zip(images, poses, strict=True)]
        fields.append(compute_distribution_field(np.stack(samples)))
        for labels, pose in zip(images, poses, strict=True):
            _align_to_field(labels, points, fields[-1], iteration, pose)
        poses -= poses.mean(axis=0)  # Prevents the whole set from drifting.
    return np.stack(fields), poses


def funnel_image(labels: Floats, points: Floats, fields: Floats) -> Doubles:
    """Return the pose (4,) that aligns `labels` (height, width, 8) to the funnel `fields` of `congeal_images`."""
    pose = np.zeros(4)
    for iteration, field in enumerate(fields):
        _align_to_field(labels, points, field, iteration, pose)
    return pose


def _align_to_field(labels: Floats, points: Floats, field: Floats, iteration: int, pose: Doubles) -> None:
    _optimize_pose(labels, points, field, POSE_STEPS / (1 + iteration / 2), pose, np.empty_like(field))


@jit
def _interpolate_labels(labels: Floats, points: Floats, pose: Doubles, samples: Floats) -> None:
    height, width = labels.shape[:2]
    cosine, sine = np.exp(pose[3]) * np.cos(pose[2]), np.exp(pose[3]) * np.sin(pose[2])
    for i in range(len(points)):
        x = min(max(cosine * points[i, 0] - sine * points[i, 1] + pose[0] + (width - 1) / 2, 0), width - 1.001)
        y = min(max(sine * points[i, 0] + cosine * points[i, 1] + pose[1] + (height - 1) / 2, 0), height - 1.001)
        left, top = np.uint32(x), np.uint32(y)
        dx, dy = np.float32(x - left), np.float32(y - top)
        for k in range(ORIENTATION_COUNT):
            upper = labels[top, left, k] + dx * (labels[top, left + 1, k] - labels[top, left, k])
            lower = labels[top + 1, left, k] + dx * (labels[top + 1, left + 1, k] - labels[top + 1, left, k])
            samples[i, k] = upper + dy * (lower - upper)


@jit
def _score_pose(labels: Floats, points: Floats, field: Floats, pose: Doubles, samples: Floats) -> float:
    _interpolate_labels(labels, points, pose, samples)
    total = np.float32(0)
    for i in range(len(points)):
        for k in range(ORIENTATION_COUNT):
            total += samples[i, k] * field[i, k]
    return float(total)


@jit
def _optimize_pose(
    labels: Floats, points: Floats, field: Floats, steps: Doubles, pose: Doubles, samples: Floats
) -> None:
    """Update `pose` in place by one pass of coordinate ascent on the likelihood. `samples` is a scratch buffer."""
    best_score = _score_pose(labels, points, field, pose, samples)
    for parameter in range(len(pose)):
        initial_value = pose[parameter]
        for step in (steps[parameter], -steps[parameter]):
            while abs(pose[parameter] + step) <= MAX_POSE_STEPS * POSE_STEPS[parameter]:
                previous_value = pose[parameter]
                pose[parameter] += step
                score = _score_pose(labels, points, field, pose, samples)
                if score <= best_score:
                    pose[parameter] = previous_value
                    break
                best_score = score
            if pose[parameter] != initial_value:
                break
