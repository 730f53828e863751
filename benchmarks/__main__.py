"""Runs the named benchmarks, or all of them, each in a separate process."""

import argparse
import subprocess
import sys

from benchmarks.common.paths import DATA_DIRECTORY

# In the order of docs/benchmarks.md.
NAMES_BY_PACKAGE = {
    "accuracy": (
        "tracks",
        "detection",
        "shots",
        "shows",
        "questions",
        "video_questions",
        "confidence",
        "hints",
        "captions",
        "packs",
        "face_redaction",
    ),
    "performance": (
        *("indexing", "decoding", "answers", "openset_scale", "commands", "interfaces", "web", "exports"),
        *("playback", "streams", "crash_recovery", "soak", "cluster", "ingest"),
    ),
    "papers": ("kapoor", "kapoor_speed", "rim", "rim_speed"),
}
MODULES = {name: f"benchmarks.{package}.{name}" for package, names in NAMES_BY_PACKAGE.items() for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", choices=MODULES, metavar="NAME", help=", ".join(MODULES))
    names = parser.parse_args().names or MODULES
    if not DATA_DIRECTORY.is_dir():
        sys.exit(f"evaluation data not found in {DATA_DIRECTORY}; set CASTLIST_TEST_DATA (see docs/benchmarks.md)")
    failed_names = []
    for name in names:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, "-m", MODULES[name]], check=False).returncode:
            failed_names.append(name)
    sys.exit(f"failed: {', '.join(failed_names)}" if failed_names else 0)


if __name__ == "__main__":
    main()
