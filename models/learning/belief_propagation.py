"""Loopy belief propagation over must-link and cannot-link edges."""

import numpy as np

from models.arrays import Bools, Doubles, Floats, Ints
from models.jit import jit

NO_LABEL = -1  # Equal to NO_PERSON and NO_GROUP, so that either kind of id can be a label.
TOLERANCE = 1e-4  # Iteration stops when no log message changes by this much.


def propagate_beliefs(
    labels: Ints, log_scores: Doubles | Floats, pairs: Ints, log_potentials: Doubles, max_iterations: int = 20
) -> Doubles:
    """Return the marginal probability (n, k) of each node's candidate labels. Exact on a tree.

    Args:
        labels: (n, k) candidate labels, unique within a row except for NO_LABEL. Each node has its own candidates,
            so k does not grow with the number of people.
        log_scores: (n, k) unnormalized log-probabilities. -inf excludes a state; each row needs a finite one.
        pairs: (m, 2) node indices.
        log_potentials: (m,) log of the factor that an edge applies when both nodes take the same label. Two NO_LABEL
            states satisfy both a must-link and a cannot-link, since they may be one unknown person or two.
        max_iterations: Maximum number of passes over the edges.
    """
    beliefs = np.array(log_scores, np.float64, order="C")
    if len(pairs):
        messages = np.zeros((len(pairs), 2, beliefs.shape[1]))
        labels, pairs = np.ascontiguousarray(labels, np.int64), np.ascontiguousarray(pairs, np.int64)
        potentials, cavity = np.exp(log_potentials, dtype=np.float64), np.empty(beliefs.shape[1])
        _pass_messages(labels, beliefs, pairs, potentials, messages, cavity, max_iterations)
    beliefs = np.exp(beliefs - beliefs.max(axis=1, keepdims=True))
    return np.asarray(beliefs / beliefs.sum(axis=1, keepdims=True))


def has_common_label(labels: Ints, pairs: Ints) -> Bools:
    """Return whether the two nodes of each of `pairs` (m, 2) share a candidate in `labels` (n, k), NO_LABEL aside."""
    first, second = labels[pairs[:, 0], :, None], labels[pairs[:, 1], None, :]
    return np.asarray(((first == second) & (first != NO_LABEL)).any(axis=(1, 2)))


@jit
def _pass_messages(
    labels: Ints,
    beliefs: Doubles,
    pairs: Ints,
    potentials: Doubles,
    messages: Doubles,
    cavity: Doubles,
    max_iterations: int,
) -> None:
    """Add the log messages to `beliefs` in place. `messages[edge, end]` is the message that `end` receives."""
    state_count = labels.shape[1]
    for _ in range(max_iterations):
        max_change = 0.0
        for half_edge in range(2 * len(pairs)):
            edge, end = half_edge // 2, half_edge % 2
            sender, receiver, potential = pairs[edge, 1 - end], pairs[edge, end], potentials[edge]
            peak, total = -np.inf, 0.0
            for state in range(state_count):
                cavity[state] = beliefs[sender, state] - messages[edge, 1 - end, state]
                peak = max(peak, cavity[state])
            for state in range(state_count):
                cavity[state] = np.exp(cavity[state] - peak)
                total += cavity[state]
            for state in range(state_count):
                label, agreement = labels[receiver, state], 0.0
                if label != NO_LABEL and labels[sender, state] == label:
                    agreement = cavity[state] / total
                elif label != NO_LABEL or potential > 1:
                    for sender_state in range(state_count):
                        if labels[sender, sender_state] == label:
                            agreement += cavity[sender_state] / total
                message = np.log(max(1 - agreement, 0.0) + potential * agreement)
                change = message - messages[edge, end, state]
                beliefs[receiver, state] += change
                messages[edge, end, state] = message
                max_change = max(max_change, abs(change))
        if max_change < TOLERANCE:
            break
