"""The number of answers that label real video tracks: 65 studio clips of 12 signers, and one minute of a sitcom."""

from dataclasses import replace

from benchmarks.common.footage import Production, load_signers, match_ground_truth
from benchmarks.common.ground_truth import load_sitcom_appearances
from benchmarks.common.interview import Task, load_learner, run_interview
from benchmarks.common.packs import load_sface_space
from benchmarks.common.paths import SITCOM_PATH
from benchmarks.common.reporting import Row, print_table


def load_sitcom() -> Production:
    """Return the tracks of the sitcom. Only its required appearances count toward coverage."""
    appearances = load_sitcom_appearances()
    production = match_ground_truth({SITCOM_PATH: appearances})
    pairs = zip(production.appearances, appearances, strict=True)
    return replace(production, appearances=[matched for matched, appearance in pairs if appearance["required"]])


def evaluate_production(name: str, production: Production) -> Row:
    """Return the coverage after one answer per person, and the highest error count."""
    person_ids = frozenset(appearance.person_id for appearance in production.appearances)
    task = Task(name, "everyone", person_ids, len(person_ids))
    result = run_interview(task, production, load_learner(production, load_sface_space()))
    return [name, len(production.tracks), len(person_ids), f"{result.coverage:.1%}", result.peak_error_count]


def main() -> None:
    rows = [evaluate_production("signers", load_signers()), evaluate_production("sitcom", load_sitcom())]
    print_table(["Video", "Tracks", "People", "Coverage after one answer per person", "Peak wrong"], rows)


if __name__ == "__main__":
    main()
