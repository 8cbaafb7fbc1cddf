# For a scrape job named jobcast with metrics_path: /v1/metrics.
groups:
  - name: jobcast
    rules:
      - alert: JobcastServiceDown
        expr: up{job="jobcast"} == 0
        for: 5m
        annotations: {summary: "The jobcast service at {{ $labels.instance }} does not answer."}
      - alert: JobcastCannotRefresh
        expr: jobcast_refresh_faults > 0
        for: 10m
        annotations: {summary: "{{ $labels.site }} is served from its last good state. Run jobcast doctor."}
      - alert: JobcastNoChampion
        expr: jobcast_model_version{target="runtime"} == 0
        for: 6h
        annotations: {summary: "{{ $labels.site }} is served by the fallback."}
      - alert: JobcastTrainingFails
        expr: jobcast_training_failed == 1
        for: 1h
        annotations: {summary: "{{ $labels.site }}: the training of {{ $labels.target }} fails. Run jobcast status."}
      - alert: JobcastSoftLimitsStopped
        expr: jobcast_soft_limits_stopped == 1
        annotations: {summary: "{{ $labels.site }}: soft limits have stopped. Run jobcast doctor."}
      - alert: JobcastDataStale
        expr: jobcast_data_age_seconds > 86400
        for: 30m
        annotations: {summary: "No job of {{ $labels.site }} has been ingested for a day."}
      - alert: JobcastAccuracyFell
        expr: >-
          jobcast_live_score{score="mean_accuracy"} < jobcast_held_out_score{score="mean_accuracy"} - 0.1
          and ignoring (score) jobcast_live_score{score="jobs"} >= 200
        for: 1d
        annotations: {summary: "{{ $labels.site }}: {{ $labels.target }} is 10 points less accurate than when promoted."}
      - alert: JobcastRangesTooNarrow
        expr: >-
          (jobcast_live_score{score="p90_coverage_within_limit"}
          or ignoring (score) jobcast_live_score{score="p90_coverage"}) < 0.8
          and ignoring (score) jobcast_live_score{score="jobs"} >= 200
        for: 1d
        annotations: {summary: "{{ $labels.site }}: over 20 % of jobs exceed the p90 of {{ $labels.target }}."}
      - alert: JobcastDrift
        expr: jobcast_drift > 0.25
        for: 3d
        annotations: {summary: "{{ $labels.site }}: the jobs' {{ $labels.column }} has drifted."}
      - alert: JobcastForecastStale
        expr: jobcast_forecast_stale == 1
        for: 30m
        annotations: {summary: "The forecast of {{ $labels.site }} is overdue or failed."}
      - alert: JobcastBurstAhead
        expr: >-
          jobcast_forecast_next_burst_probability > 0.7
          and (jobcast_forecast_next_burst_timestamp_seconds - time() < 3600)
          and jobcast_forecast_stale == 0
        annotations: {summary: "{{ $labels.site }}: an IO burst is likely within the hour."}
      - alert: JobcastBurstForecastHasNoSkill
        expr: jobcast_forecast_skill_horizon_seconds == 0
        for: 3d
        annotations: {summary: "{{ $labels.site }}: the IO forecasts are no better than the base rate. Run jobcast backtest."}
