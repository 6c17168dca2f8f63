# docs/reference/monitoring.md says what to do about each.
groups:
  - name: greenroom-dispatcher
    rules:
      - alert: GreenroomDispatcherDown
        expr: max(greenroom_dispatch_ready) == 0 or absent(greenroom_dispatch_ready)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No dispatcher is ready, so grants may expire and go to people."}
      - alert: GreenroomReceiptsUndelivered
        expr: sum by (rollout) (greenroom_dispatch_receipts_undelivered) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Greenroom has not stored {{ $value }} receipts of {{ $labels.rollout }}, and its grants wait."}
      - alert: GreenroomToolFailing
        expr: >-
          sum by (rollout, tool) (increase(greenroom_dispatch_steps_total{status!="done"}[10m]))
          / sum by (rollout, tool) (increase(greenroom_dispatch_steps_total[10m])) > 0.1
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} in {{ $labels.rollout }} are not done."}
      - alert: GreenroomDispatcherBehind
        expr: max by (rollout) (greenroom_dispatch_waiting{cause="concurrency"}) > 100
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Grants of {{ $labels.rollout }} come faster than they are carried out."}
