import numpy as np

from models.arrays import normalize_l2
from models.decomposition import subtract_class_means
from models.descriptors.lbp import compute_lbp_descriptor
from models.descriptors.pca import LBP_BLOCK_SHAPES, apply_whitening, fit_reduction, fit_whitening

DESCRIPTOR_LENGTH = sum(cell_count * bin_count for cell_count, bin_count in LBP_BLOCK_SHAPES.values())


def build_quality(face_count):
    return np.tile(np.float32([0.97, 51, 0.7, 0]), (face_count, 1))


def test_reduction_preserves_cosines_of_held_out_descriptors():
    rng = np.random.default_rng(0)
    training, first, second = rng.standard_normal((3, 8, DESCRIPTOR_LENGTH), np.float32)
    reduction = fit_reduction(training, build_quality(8), np.full(8, -1), rng)
    vectors = normalize_l2(reduction.transform(np.vstack([first, first + second]), build_quality(16)))
    assert np.allclose(vectors @ vectors.T, np.kron([[1, 0.71], [0.71, 1]], np.eye(8)), atol=0.15)


def test_reduction_fits_empty_training_set():
    rng = np.random.default_rng(0)
    reduction = fit_reduction(np.zeros((0, DESCRIPTOR_LENGTH), np.float32), build_quality(0), np.zeros(0, int), rng)
    vectors = reduction.transform(rng.standard_normal((3, DESCRIPTOR_LENGTH), np.float32), build_quality(3))
    assert np.allclose(vectors @ vectors.T, np.eye(3), atol=0.15)


def test_block_shapes_match_lbp_descriptor():
    descriptor = compute_lbp_descriptor(np.random.default_rng(0).random((115, 110), np.float32))
    sizes = [bin_count for cell_count, bin_count in LBP_BLOCK_SHAPES.values() for _ in range(cell_count)]
    cell_sums = np.add.reduceat(descriptor**2, np.cumsum([0, *sizes[:-1]]))
    assert len(descriptor) == DESCRIPTOR_LENGTH
    assert np.allclose(cell_sums, 1 / len(sizes))


def test_whitening_shrinks_variation_shared_by_all_cells():
    rng = np.random.default_rng(0)
    person_ids = np.arange(120) // 3
    blur = np.concatenate(
        [np.tile(rng.standard_normal(bin_count), cell_count) for cell_count, bin_count in LBP_BLOCK_SHAPES.values()]
    )
    descriptors = rng.standard_normal((40, DESCRIPTOR_LENGTH))[person_ids] + rng.standard_normal(
        (120, DESCRIPTOR_LENGTH)
    )
    descriptors = (descriptors + 4 * rng.standard_normal((120, 1)) * blur).astype(np.float32)
    whitened = apply_whitening(descriptors[60:], fit_whitening(descriptors[:60], person_ids[:60]))
    assert subtract_class_means(descriptors, person_ids).var() > 0.6 * descriptors.var()
    assert subtract_class_means(whitened, person_ids[60:]).var() < 0.4 * whitened.var()
