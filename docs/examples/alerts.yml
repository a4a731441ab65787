# Prometheus alert rules for `--metrics`. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: lockstep
    rules:
      - alert: LockstepFault
        expr: lockstep_job_cause{severity="error"}
        labels:
          severity: critical
        annotations:
          summary: >-
            Job {{ $labels.job_name }} has a fault ({{ $labels.kind }}):
            rank {{ $labels.rank }} on {{ $labels.host }}

      - alert: LockstepLongWait
        expr: lockstep_job_wait_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_name }} has waited {{ $value | humanizeDuration }} in one call

      - alert: LockstepRanksUnreachable
        expr: lockstep_job_ranks{state="unreachable"} > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Nothing is heard from {{ $value }} ranks of job {{ $labels.job_name }}
