import numpy as np
import pytest

from models.arrays import normalize_l2
from models.embedding.space import compute_signal_ratio
from models.learning.interface import NO_CLUSTER, Observations
from models.learning.store import ObservationStore
from models.openset.clusters import CANDIDATE_COUNT, ClusterSet
from models.openset.config import ClusteringConfig
from models.openset.lsh import MIN_Z_SCORE, SignBitLsh
from tests.support.population import DIMENSIONS, SPACE


def sample_unit_vectors(rng, count):
    return normalize_l2(rng.standard_normal((count, DIMENSIONS)))


def build_clusters(rng, cluster_count, cluster_size):
    """Return a store, its rows in clusters of `cluster_size`, and the latent vector of each cluster."""
    people, cluster_ids = sample_unit_vectors(rng, cluster_count), np.arange(cluster_count).repeat(cluster_size)
    vectors = normalize_l2(people[cluster_ids] + 0.7 * sample_unit_vectors(rng, len(cluster_ids)))
    store, rows = ObservationStore(DIMENSIONS), np.arange(len(cluster_ids))
    store.add_tracks(Observations(rows, vectors, rng.uniform(0.3, 2, len(rows)).astype(np.float32), rows, cluster_ids))
    clusters = ClusterSet(store, SPACE, ClusteringConfig())
    clusters.reserve_rows()
    clusters.create_clusters(rows, cluster_ids)
    return store, clusters, people


def search_brute_force(clusters, vector, noise, slot_mask=True):
    slot_count = clusters.slot_count
    cosines = clusters.centroids[:slot_count] @ vector
    llrs = SPACE.lookup_llr(cosines, compute_signal_ratio(noise) * clusters.signal_ratios[:slot_count])
    order = np.argsort(-(llrs + clusters.log_weights[:slot_count]), kind="stable")
    slot_mask = slot_mask & (cosines >= SPACE.compute_impostor_cosine(MIN_Z_SCORE))
    return [(slot, llrs[slot]) for slot in order if slot_mask[slot]][:CANDIDATE_COUNT]


def search_with_lsh(clusters, vectors, noise=1.0):
    signal_ratios = compute_signal_ratio(np.full(len(vectors), noise, np.float32))
    return clusters.search_clusters(vectors, signal_ratios, np.full(len(vectors), NO_CLUSTER))


def test_search_among_few_clusters_is_exact():
    rng = np.random.default_rng(0)
    _, clusters, _ = build_clusters(rng, 70, 3)
    vectors = sample_unit_vectors(rng, 30)
    for vector, slots, llrs in zip(vectors, *search_with_lsh(clusters, vectors), strict=True):
        expected = search_brute_force(clusters, vector, 1.0)
        assert slots[slots != NO_CLUSTER].tolist() == [slot for slot, _ in expected]
        assert llrs[slots != NO_CLUSTER] == pytest.approx([llr for _, llr in expected], abs=0.2)


def test_search_among_many_clusters_has_high_recall_for_confident_matches():
    rng = np.random.default_rng(0)
    _, clusters, people = build_clusters(rng, 4000, 2)
    vectors = normalize_l2(people[:500] + 1.4 * sample_unit_vectors(rng, 500))
    exact_slots, exact_llrs = np.array([search_brute_force(clusters, vector, 2.0)[0] for vector in vectors]).T
    is_confident = exact_llrs > np.log(4000)
    assert is_confident.sum() > 200
    slots, _ = search_with_lsh(clusters, vectors, 2.0)
    assert (slots[:, 0] == exact_slots)[is_confident].mean() >= 0.99


def test_leave_one_out_llr_matches_centroid_without_the_row():
    store, clusters, _ = build_clusters(np.random.default_rng(0), 3, 4)
    rows, expected = np.arange(12), []
    for row in rows:
        centroid, signal_ratio = clusters.compute_centroid(rows[(rows // 4 == row // 4) & (rows != row)])
        expected_cosine = signal_ratio * compute_signal_ratio(store.noise[row])
        expected.append(SPACE.lookup_llr(centroid @ store.vectors[row], expected_cosine))
    assert clusters.compute_leave_one_out(rows)[0] == pytest.approx(np.array(expected), abs=0.2)


def test_running_sums_match_recomputation_after_many_moves():
    rng = np.random.default_rng(0)
    _, clusters, _ = build_clusters(rng, 5, 6)
    row_slots = clusters.row_slots[:30]
    for rows in rng.integers(30, size=(300, 1)):
        other_slots = sorted(set(row_slots.tolist()) - {row_slots[rows[0]]})
        clusters.move_rows(rows, int(rng.choice([*other_slots, NO_CLUSTER])))
    for slot in set(row_slots.tolist()):
        centroid, signal_ratio = clusters.compute_centroid(np.flatnonzero(row_slots == slot))
        assert clusters.centroids[slot] == pytest.approx(centroid, abs=1e-4)
        assert clusters.signal_ratios[slot] == pytest.approx(signal_ratio, abs=1e-4)
    assert clusters.singleton_count == (np.bincount(row_slots) == 1).sum()


@pytest.mark.parametrize("cluster_count", [505, 1000])
def test_prefilter_matches_reference_hamming_distance(cluster_count):
    rng = np.random.default_rng(0)
    _, clusters, _ = build_clusters(rng, cluster_count, 1)
    lsh, vectors = SignBitLsh(SPACE), sample_unit_vectors(rng, 40)
    sign_bits = clusters.centroids[:cluster_count] @ lsh.hyperplanes > 0
    for vector, slots in zip(vectors, search_with_lsh(clusters, vectors)[0], strict=True):
        distances = (sign_bits != (vector @ lsh.hyperplanes > 0)).sum(axis=1)
        expected = search_brute_force(clusters, vector, 1.0, distances <= lsh.compute_max_distance(cluster_count))
        assert slots[slots != NO_CLUSTER].tolist() == [slot for slot, _ in expected]
