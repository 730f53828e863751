import numpy as np
import pytest

from models.learning.constraints import (
    CANNOT_LINK_LOG_POTENTIAL,
    COOCCURRENCE_LOG_POTENTIAL,
    MUST_LINK_LOG_POTENTIAL,
    ConstraintGraph,
)

ROW_COUNT = 12


def to_sorted_tuples(edges):
    pairs, weights = edges.pairs.tolist(), edges.log_potentials.tolist()
    return sorted((*pair, weight) for pair, weight in zip(pairs, weights, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_graph_matches_set_based_reference_after_random_changes(seed):
    rng, graph, cooccurrences, constraints = np.random.default_rng(seed), ConstraintGraph(), set(), {}
    graph.reserve_capacity(ROW_COUNT)
    for action in rng.choice(["add", "constrain", "remove"], 60, p=[0.55, 0.35, 0.1]):
        pairs = rng.integers(ROW_COUNT, size=(4, 2))
        first, second = sorted(pairs[0].tolist())
        if action == "add":
            graph.add_cooccurrences(pairs)
            cooccurrences |= {tuple(sorted(pair)) for pair in pairs.tolist()}
        elif action == "constrain":
            constraints[first, second] = [True, False, None][rng.integers(3)]
            graph.set_constraint(second, first, constraints[first, second])
        else:
            graph.remove_rows(np.array([first]))
            cooccurrences = {pair for pair in cooccurrences if first not in pair}
            constraints = {pair: must_link for pair, must_link in constraints.items() if first not in pair}
        weights = dict.fromkeys(cooccurrences, COOCCURRENCE_LOG_POTENTIAL) | {
            pair: MUST_LINK_LOG_POTENTIAL if must_link else CANNOT_LINK_LOG_POTENTIAL
            for pair, must_link in constraints.items()
            if must_link is not None
        }
        expected = sorted((low, high, weight) for (low, high), weight in weights.items() if low != high)
        assert to_sorted_tuples(graph.get_all_edges()) == expected
        incident = sorted(
            (second, low + high - second, weight) for low, high, weight in expected if second in (low, high)
        )
        assert to_sorted_tuples(graph.get_incident_edges(np.array([second]))) == incident
