groups:
  - name: castlist
    rules:
      - alert: CastlistGone
        expr: up{job="castlist"} == 0 or absent(up{job="castlist"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer.

      - alert: CastlistStreamDown
        # An average, so that a stream that keeps coming back for a moment still counts.
        expr: avg_over_time(castlist_stream_up[2m]) < 0.5 and castlist_stream_up
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} delivers no frames. `castlist status` says why.

      - alert: CastlistFallingBehind
        expr: >
          rate(castlist_stream_dropped_frames_total[5m])
          / (rate(castlist_stream_dropped_frames_total[5m]) + rate(castlist_stream_frames_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} drops more than a tenth of its frames.

      - alert: CastlistPresenceSlow
        expr: >
          histogram_quantile(0.95, rate(castlist_presence_latency_seconds_bucket[30m])) > 1
          and increase(castlist_visits_total[30m]) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Presence events follow their frames by more than a second.

      - alert: CastlistVisitsLost
        expr: increase(castlist_stream_dropped_reports_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Stream reports were discarded, so visits may be missing. The log says why.

      - alert: CastlistDeliveryLagging
        expr: castlist_output_lag_seconds > 240
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Output {{ $labels.output }} does not deliver its events. `castlist status` says why.

      - alert: CastlistIndexingStalled
        expr: castlist_queued_bytes > 0 and rate(castlist_indexed_bytes_total[15m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Files wait and none is being indexed. `castlist status` says why.

      - alert: CastlistSourcesFailing
        expr: increase(castlist_finished_sources_total{outcome="failed"}[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Several sources failed. `castlist sources` says why.

      - alert: CastlistDiskLow
        expr: >
          castlist_disk_free_bytes < 1e9
          or (castlist_disk_free_bytes < 20e9 and castlist_disk_free_bytes / castlist_disk_size_bytes < 0.05)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The library's disk is nearly full.
