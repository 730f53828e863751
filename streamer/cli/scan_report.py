"""What `scan` reports at its end: the files that were not read in full, and the counts by extension."""

from collections import Counter, defaultdict
from typing import TypedDict

from streamer.cli.output import print_error, print_notice, print_output
from streamer.media.file_types import get_extension
from streamer.protocol.replies import Call, Source
from streamer.protocol.serialization import iterate_pages

_MAX_LISTED_SOURCES = 20  # Of the skipped and of the partial ones. A source tree has thousands of `.ts` files.
_OUTCOMES = ("indexed", "partial", "skipped", "failed")


class ScanReport(TypedDict):
    """The sources of each outcome other than "indexed", and the number of files by extension and outcome."""

    failed: list[Source]
    skipped: list[Source]
    partial: list[Source]
    extensions: dict[str, dict[str, int]]


def collect_scan_report(call: Call, paths: list[str]) -> ScanReport:
    """Classify the sources at or below each of `paths`. A copy counts as indexed."""
    sources: dict[int, Source] = {
        source["id"]: source for path in paths for source in iterate_pages(call, "sources", "sources", within=path)
    }
    sources_by_outcome: dict[str, list[Source]] = defaultdict(list)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for source in sources.values():
        if source["state"] == "missing":
            continue
        outcome: str = "partial" if source["partial"] else "indexed"
        outcome = source["state"] if source["state"] in _OUTCOMES else outcome
        sources_by_outcome[outcome].append(source)
        if source["kind"] in ("video", "photo"):
            counts[get_extension(source["path"])][outcome] += 1
    return ScanReport(
        failed=sources_by_outcome["failed"],
        skipped=sources_by_outcome["skipped"],
        partial=sources_by_outcome["partial"],
        extensions={extension: {key: counts[extension][key] for key in _OUTCOMES} for extension in sorted(counts)},
    )


def print_unread_sources(report: ScanReport) -> None:
    """Print the reason for each failed source, and for the first skipped and partial ones."""
    for source in report["failed"]:
        print_error(f"{source['path']}: {source['error']}")
    for outcome, sources in ("skipped", report["skipped"]), ("partial", report["partial"]):
        for source in sources[:_MAX_LISTED_SOURCES]:
            print_notice(f"{source['path']} is {outcome}: {source['error']}")
        if len(sources) > _MAX_LISTED_SOURCES:
            print_notice(f"{len(sources) - _MAX_LISTED_SOURCES:,} more are {outcome}; `castlist sources` lists them.")


def print_extension_counts(report: ScanReport) -> None:
    """Print one line per extension."""
    for extension, counts in report["extensions"].items():
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
        print_output(f"  {f'.{extension}' if extension else 'no extension'}: {outcomes}")
