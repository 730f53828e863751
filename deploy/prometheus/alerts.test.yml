# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a daemon that stays away, and one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="castlist",instance="gone"}', values: 1 0x9}
      - {series: 'up{job="castlist",instance="restarted"}', values: 1x3 0 1x4}
    alert_rule_test:
      - {alertname: CastlistGone, eval_time: 2m}
      - alertname: CastlistGone
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: castlist, instance: gone}
            exp_annotations: {summary: The daemon does not answer.}

  - name: a daemon that is not scraped at all
    interval: 1m
    alert_rule_test:
      - alertname: CastlistGone
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: castlist}
            exp_annotations: {summary: The daemon does not answer.}

  - name: slow presence events, fast ones, and a single slow one
    interval: 1m
    input_series:
      - {series: 'castlist_presence_latency_seconds_bucket{instance="slow",le="1.0"}', values: 0+1x40}
      - {series: 'castlist_presence_latency_seconds_bucket{instance="slow",le="2.5"}', values: 0+2x40}
      - {series: 'castlist_presence_latency_seconds_bucket{instance="slow",le="+Inf"}', values: 0+2x40}
      - {series: 'castlist_visits_total{instance="slow"}', values: 0+2x40}
      - {series: 'castlist_presence_latency_seconds_bucket{instance="fast",le="1.0"}', values: 0+2x40}
      - {series: 'castlist_presence_latency_seconds_bucket{instance="fast",le="2.5"}', values: 0+2x40}
      - {series: 'castlist_presence_latency_seconds_bucket{instance="fast",le="+Inf"}', values: 0+2x40}
      - {series: 'castlist_visits_total{instance="fast"}', values: 0+2x40}
      - {series: 'castlist_presence_latency_seconds_bucket{instance="once",le="1.0"}', values: 0x40}
      - {series: 'castlist_presence_latency_seconds_bucket{instance="once",le="2.5"}', values: 0x19 1x20}
      - {series: 'castlist_presence_latency_seconds_bucket{instance="once",le="+Inf"}', values: 0x19 1x20}
      - {series: 'castlist_visits_total{instance="once"}', values: 0x19 1x20}
    alert_rule_test:
      - alertname: CastlistPresenceSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: slow}
            exp_annotations: {summary: Presence events follow their frames by more than a second.}

  - name: stream reports that are discarded once
    interval: 1m
    input_series:
      - {series: castlist_stream_dropped_reports_total, values: 0x4 3x25}
    alert_rule_test:
      - {alertname: CastlistVisitsLost, eval_time: 4m}
      - alertname: CastlistVisitsLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Stream reports were discarded, so visits may be missing. The log says why."}
      - {alertname: CastlistVisitsLost, eval_time: 25m}

  - name: a stream that is down, one that blinked, and one that was removed
    interval: 1m
    input_series:
      - {series: 'castlist_stream_up{source="1"}', values: 1 0x9}
      - {series: 'castlist_stream_up{source="2"}', values: 1x4 0 1x4}
      - {series: 'castlist_stream_up{source="3"}', values: 0x5 stale}
    alert_rule_test:
      - {alertname: CastlistStreamDown, eval_time: 1m}
      - alertname: CastlistStreamDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, source: "1"}
            exp_annotations: {summary: Source 1 delivers no frames. `castlist status` says why.}

  - name: a stream that drops many frames, one that drops few, and one that has none
    interval: 1m
    input_series:
      - {series: 'castlist_stream_frames_total{source="1"}', values: 0+600x15}
      - {series: 'castlist_stream_dropped_frames_total{source="1"}', values: 0+300x15}
      - {series: 'castlist_stream_frames_total{source="2"}', values: 0+890x15}
      - {series: 'castlist_stream_dropped_frames_total{source="2"}', values: 0+10x15}
      - {series: 'castlist_stream_frames_total{source="3"}', values: 0x15}
      - {series: 'castlist_stream_dropped_frames_total{source="3"}', values: 0x15}
    alert_rule_test:
      - alertname: CastlistFallingBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, source: "1"}
            exp_annotations: {summary: Source 1 drops more than a tenth of its frames.}

  - name: a backlog that stands still, one that moves, and none
    interval: 1m
    input_series:
      - {series: 'castlist_queued_bytes{instance="stuck"}', values: 9000x30}
      - {series: 'castlist_indexed_bytes_total{instance="stuck"}', values: 50x30}
      - {series: 'castlist_queued_bytes{instance="moving"}', values: 9000-100x30}
      - {series: 'castlist_indexed_bytes_total{instance="moving"}', values: 0+100x30}
      - {series: 'castlist_queued_bytes{instance="idle"}', values: 0x30}
      - {series: 'castlist_indexed_bytes_total{instance="idle"}', values: 50x30}
    alert_rule_test:
      - alertname: CastlistIndexingStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations: {summary: Files wait and none is being indexed. `castlist status` says why.}

  - name: one bad file, then a run of them, then quiet
    interval: 1m
    input_series:
      - {series: 'castlist_finished_sources_total{outcome="failed"}', values: 0x4 1x14 2+1x4 6x30}
      - {series: 'castlist_finished_sources_total{outcome="done"}', values: 0+50x55}
    alert_rule_test:
      - {alertname: CastlistSourcesFailing, eval_time: 15m}
      - alertname: CastlistSourcesFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: failed}
            exp_annotations: {summary: Several sources failed. `castlist sources` says why.}
      - {alertname: CastlistSourcesFailing, eval_time: 50m}

  - name: an output that stays down, and one that recovers
    interval: 1m
    input_series:
      - {series: 'castlist_output_lag_seconds{output="mqtt"}', values: 0+60x9}
      - {series: 'castlist_output_lag_seconds{output="webhook-1"}', values: 0+60x4 0x4}
    alert_rule_test:
      - {alertname: CastlistDeliveryLagging, eval_time: 4m}
      - alertname: CastlistDeliveryLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, output: mqtt}
            exp_annotations: {summary: Output mqtt does not deliver its events. `castlist status` says why.}

  - name: a small disk and a large one that are nearly full, and a huge one with room
    interval: 1m
    input_series:
      - {series: 'castlist_disk_free_bytes{instance="small"}', values: 9e8x9}
      - {series: 'castlist_disk_size_bytes{instance="small"}', values: 8e9x9}
      - {series: 'castlist_disk_free_bytes{instance="large"}', values: 1e10x9}
      - {series: 'castlist_disk_size_bytes{instance="large"}', values: 1e12x9}
      - {series: 'castlist_disk_free_bytes{instance="huge"}', values: 4e11x9}
      - {series: 'castlist_disk_size_bytes{instance="huge"}', values: 2e13x9}
    alert_rule_test:
      - alertname: CastlistDiskLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: small}
            exp_annotations: {summary: The library's disk is nearly full.}
          - exp_labels: {severity: critical, instance: large}
            exp_annotations: {summary: The library's disk is nearly full.}
