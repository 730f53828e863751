"""Prometheus metrics. No label contains a person's name or a path."""

import shutil
import time
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamer.counters import STAGES
from streamer.library import outbox, visits
from streamer.protocol.replies import SourceState, Status
from streamer.service.dispatcher import Service

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_SOURCE_STATES = [state for state in get_args(SourceState) if state not in ("removed", "watching")]


class MetricsCollector(Collector):
    """Collects the metrics of `service` into a private registry, and receives the timings of its `Counters`."""

    def __init__(self, service: Service) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._service = service
        self._counters = service.context.counters
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)
        ProcessCollector(namespace="castlist", registry=self._registry)
        self._request_histogram = self._create_histogram("request_seconds", "Time to handle a request.", "op")
        self._step_histograms = {
            "learner_update": self._create_histogram(
                "learner_update_seconds", "Time to update predictions and questions."
            ),
            "store": self._create_histogram("store_seconds", "Time to store the result of one job."),
            "presence_latency": self._create_histogram(
                "presence_latency_seconds", "Time from receiving the frame that starts a visit to publishing its event."
            ),
        }
        self._counters.on_timing = self._record_timing

    def render_text(self) -> bytes:
        """Return all metrics in the Prometheus text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the gauges and counters. The registry calls this for each scrape."""
        status: Status = self._service.call("status")
        yield from self._collect_library(status)
        yield from self._collect_indexing(status)
        yield from self._collect_streams(status)
        yield from self._collect_outputs()

    def _create_histogram(self, name: str, description: str, *labels: str) -> Histogram:
        return Histogram(f"castlist_{name}", description, labels, buckets=_BUCKETS_S, registry=self._registry)

    def _record_timing(self, name: str, duration_s: float) -> None:
        histogram = self._step_histograms.get(name) or self._request_histogram.labels(name.removeprefix("request:"))
        histogram.observe(duration_s)

    def _collect_outputs(self) -> Iterator[Metric]:
        with self._service.context.database.transaction() as tx:
            outputs = outbox.list_outputs(tx)
        now_s = time.time()
        is_up = {output.label: float(output.error is None) for output in outputs}
        lags_s = {output.label: max(0.0, now_s - (output.oldest_published_s or now_s)) for output in outputs}
        queued_counts = {output.label: output.event_count for output in outputs}
        dropped_counts = {output.label: output.dropped_count for output in outputs}
        yield _build_metric("output_up", "0 if the last connection or delivery failed.", is_up, "output")
        yield _build_metric("output_lag_seconds", "Age of the oldest undelivered event.", lags_s, "output")
        yield _build_metric("output_queued_events", "Events that are not delivered yet.", queued_counts, "output")
        yield _build_metric("output_dropped_events_total", "Events dropped at a size limit.", dropped_counts, "output")

    def _collect_library(self, status: Status) -> Iterator[Metric]:
        disk_usage = shutil.disk_usage(self._service.settings.library)
        source_counts = {state: status["sources"].get(state, 0) for state in _SOURCE_STATES}
        named_ratio = status["named_tracks"] / max(status["tracks"], 1)
        yield _build_metric("sources", "Files and streams in the library.", source_counts, "state")
        yield _build_metric("tracks", "Face tracks in the library.", status["tracks"])
        yield _build_metric("named_ratio", "Fraction of tracks with a name.", named_ratio)
        yield _build_metric("people", "Known people.", status["people"])
        yield _build_metric("answers", "Answers that have not been undone.", status["answers"])
        yield _build_metric("open_questions", "Questions that are published and not closed.", status["open_questions"])
        yield _build_metric("disk_free_bytes", "Free space on the library's disk.", disk_usage.free)
        yield _build_metric("disk_size_bytes", "Size of the library's disk.", disk_usage.total)

    def _collect_indexing(self, status: Status) -> Iterator[Metric]:
        counters, indexer = self._counters, self._service.indexer
        stage_seconds = {stage: counters.stage_seconds.get(stage, 0.0) for stage in STAGES}
        outcomes = {outcome: counters.file_outcomes[outcome] for outcome in ("done", "failed", "skipped")}
        queue_depths = {
            "files": status["sources"].get("queued", 0),
            "jobs": status["jobs_in_flight"],
            "stream_reports": indexer.streams.queued_report_count if indexer else 0,
        }
        capacity = indexer.pool.capacity if indexer else 0
        yield _build_metric("frames_total", "Frames decoded from files and streams.", status["indexed_frames"])
        yield _build_metric("indexed_seconds_total", "Seconds of video indexed.", counters.media_s)
        yield _build_metric("indexed_bytes_total", "Bytes of files indexed.", counters.media_bytes)
        yield _build_metric("found_tracks_total", "Face tracks extracted.", counters.track_count)
        yield _build_metric("stage_seconds_total", "Time that workers spent in each stage.", stage_seconds, "stage")
        yield _build_metric("finished_sources_total", "Sources whose indexing has ended.", outcomes, "outcome")
        yield _build_metric("queue_depth", "Items in each queue.", queue_depths, "queue")
        yield _build_metric("queued_bytes", "Bytes of files still to index.", status["queued_bytes"])
        yield _build_metric("worker_capacity", "Maximum number of jobs in flight.", capacity)
        yield _build_metric("lost_workers_total", "Workers that crashed or timed out.", counters.lost_worker_count)

    def _collect_streams(self, status: Status) -> Iterator[Metric]:
        streams = {str(stream["source"]): stream for stream in status["streams"]}
        is_up = {source_id: float(stream["state"] == "live") for source_id, stream in streams.items()}
        frame_counts = {source_id: stream["frames"] for source_id, stream in streams.items()}
        dropped_counts = {source_id: stream["dropped_frames"] for source_id, stream in streams.items()}
        yield _build_metric("stream_up", "1 while a stream delivers frames.", is_up, "source")
        yield _build_metric("stream_frames_total", "Frames of a stream that were processed.", frame_counts, "source")
        yield _build_metric("stream_dropped_frames_total", "Frames dropped under load.", dropped_counts, "source")
        in_view_counts = {source_id: len(stream["in_view"]) for source_id, stream in streams.items()}
        with self._service.context.database.transaction() as tx:
            snapshot_bytes = visits.get_snapshot_bytes(tx)
        yield _build_metric("open_visits", "People in view of a stream.", in_view_counts, "source")
        yield _build_metric("visits_total", "Visits that started.", self._counters.visit_count)
        yield _build_metric("snapshot_bytes", "Total size of the stored snapshots.", snapshot_bytes)
        yield _build_metric("stream_reconnects_total", "Stream disconnections.", self._counters.reconnect_count)
        yield _build_metric(
            "stream_dropped_reports_total",
            "Stream reports discarded because the queue or the disk was full.",
            self._counters.dropped_report_count,
        )


def _build_metric(name: str, description: str, value: float | Mapping[str, float], label: str | None = None) -> Metric:
    """Build a counter if `name` ends in `_total`, else a gauge. With `label`, `value` maps label values to samples."""
    family_class = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = family_class(f"castlist_{name}", description, labels=[label] if label else [])
    if isinstance(value, Mapping):
        for label_value, sample in value.items():
            family.add_metric([label_value], sample)
    else:
        family.add_metric([], value)
    return family
