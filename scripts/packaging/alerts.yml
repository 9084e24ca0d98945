# Prometheus alert rules for Shrike. Add this file to rule_files.
groups:
  - name: shrike
    rules:
      - alert: ShrikeDown
        expr: shrike_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The dataplane on {{ $labels.instance }} does not answer. Run shrikectl doctor."
      # A box that is gone exports nothing, so this knows it by what it exported before.
      - alert: ShrikeUnreachable
        expr: up == 0 and on (job, instance) last_over_time(shrike_up[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}, or its control daemon, is down."
      - alert: ShrikeLinkDown
        expr: shrike_link_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The NIC of {{ $labels.instance }} has no link."
      - alert: ShrikeCoreStuck
        expr: shrike_core_silent_seconds >= 2
        labels: {severity: critical}
        annotations:
          summary: "Core {{ $labels.core }} on {{ $labels.instance }} has stopped turning."
      - alert: ShrikeCoreBusy
        expr: rate(shrike_core_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Core {{ $labels.core }} on {{ $labels.instance }} is over 90% busy."
      - alert: ShrikeErrorReplies
        expr: rate(shrike_error_replies_total[5m]) > 0.05 * rate(shrike_commands_total[5m]) + 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of commands on {{ $labels.instance }} fail. Run shrikectl insight."
      - alert: ShrikeRefusesConnections
        expr: rate(shrike_connections_rejected_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at maxclients."
      - alert: ShrikeFinding
        expr: shrike_insight_findings > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has a {{ $labels.kind }} finding. Run shrikectl insight."
      - alert: ShrikeClusterUnhealthy
        expr: shrike_cluster_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Slots lack a copy or a primary. Run shrikectl cluster status."
