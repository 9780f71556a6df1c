groups:
  - name: kubegraft
    rules:
      - alert: KubegraftGraftNotReady
        expr: max by (namespace, name, reason) (kubegraft_graft_ready{reason!~"RollingOut|Halted|Paused"}) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The Graft {{ $labels.namespace }}/{{ $labels.name }} is {{ $labels.reason }}. Run kubegraft targets on it."
      - alert: KubegraftRolloutHalted
        expr: max by (function) (kubegraft_rollout_halted) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A rollout of {{ $labels.function }} is halted or undone. Read its RolloutHalted Event."
      - alert: KubegraftRemovalsHeld
        expr: max by (function) (kubegraft_removals_held) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The brake holds removals of {{ $labels.function }}. Run kubegraft approve --dry-run."
      - alert: KubegraftTargetsFailing
        expr: sum by (function) (increase(kubegraft_results_total{outcome=~"rejected|failed"}[15m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Targets of {{ $labels.function }} keep being rejected or keep failing. Run kubegraft status."
      - alert: KubegraftQueueStuck
        expr: max by (function) (kubegraft_queue_oldest_seconds) > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A target of {{ $labels.function }} has waited for over five minutes. Read the log of the bridge."
      - alert: KubegraftFieldFight
        expr: max by (function) (kubegraft_fights_active) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Another writer keeps undoing {{ $labels.function }}. Read the FieldFight Events."
      - alert: KubegraftCertificateExpiring
        expr: min by (function) (kubegraft_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A CA of a trust bundle expires within 30 days. Run kubegraft trust."
      - alert: KubegraftSettingsInvalid
        expr: min(kubegraft_settings_valid) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The settings are invalid. Read the InvalidSettings Event."
      - alert: KubegraftPaused
        expr: max(kubegraft_paused) == 1
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: "The settings have been paused for four hours, so nothing is written."
      - alert: KubegraftWatchRestarting
        expr: sum by (kind) (increase(kubegraft_watch_restarts_total[10m])) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The watch of {{ $labels.kind }} objects keeps breaking. Read the log of the bridge."
      - alert: KubegraftExceptionExpiring
        expr: min by (namespace, name) (kubegraft_graft_exception_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "An exception of the Graft {{ $labels.namespace }}/{{ $labels.name }} expires within a week. Run kubegraft targets on it."
      - alert: KubegraftBridgeDown
        expr: absent(kubegraft_settings_valid)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No bridge answers, so nothing is reconciled. Check the pods of the Deployment kubegraft."
      - alert: KubegraftWebhookDown
        expr: max by (function) (max_over_time(kubegraft_admission_reviews_total[1d])) unless max by (function) (kubegraft_admission_reviews_total)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No pod of the webhook {{ $labels.function }} answers. Check its pods."
      - alert: KubegraftWebhookFailing
        expr: sum by (function) (increase(kubegraft_admission_reviews_total{outcome=~"failed|error|denied"}[10m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The webhook {{ $labels.function }} keeps failing. Read its log."
      - alert: KubegraftWebhookSlow
        expr: histogram_quantile(0.99, sum by (function, le) (rate(kubegraft_admission_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The webhook {{ $labels.function }} takes over a second for one write in a hundred."
