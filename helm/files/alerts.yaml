# docs/guides/answer-an-alert.md says what to do about each.
groups:
  - name: greenroom
    rules:
      - alert: GreenroomHalted
        expr: max by (rollout, version) (greenroom_halted) == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.version }} of {{ $labels.rollout }} is halted, and people do its tasks."}
      - alert: GreenroomControllerStalled
        # Replicas that answer, and have no rollout yet, have nothing to step.
        expr: >-
          min by (rollout) (greenroom_step_age_seconds) > 120
          or absent(greenroom_step_age_seconds) unless on () (greenroom_ready and on () absent(greenroom_contract_refused))
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "No controller steps the ladder, so a segment that gets worse is not moved down."}
      - alert: GreenroomGrantsUnaccounted
        expr: max by (rollout) (greenroom_grants_unaccounted_age_seconds) > 900
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.rollout }} has a redeemed grant with no receipt. It may have been carried out."}
      - alert: GreenroomNotReady
        expr: greenroom_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is not ready."}
      - alert: GreenroomContractRefused
        expr: max by (rollout) (greenroom_contract_refused) == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The changed contract of {{ $labels.rollout }} is not in force."}
      - alert: GreenroomFallingBehind
        expr: sum by (rollout) (max by (rollout, topic, partition) (greenroom_kafka_lag)) > 10000
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.rollout }} is {{ $value }} records behind."}
      - alert: GreenroomAgentBehind
        expr: max by (rollout, version) (greenroom_calls_owed) > 1000
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.version }} of {{ $labels.rollout }} owes {{ $value }} decisions."}
      - alert: GreenroomDeadLetters
        expr: max by (rollout) (delta(greenroom_dead_letters[15m])) > 10
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.rollout }} is rejecting records."}
      - alert: GreenroomUndelivered
        expr: max by (rollout) (greenroom_outbox_age_seconds) > 600
        labels: {severity: warning}
        annotations: {summary: "Drafts, grants or notices of {{ $labels.rollout }} are not getting out."}
      - alert: GreenroomBudgetNearlySpent
        expr: max by (rollout, stage, of) (greenroom_budget_spent / greenroom_budget_limit) >= 0.9
        labels: {severity: info}
        annotations: {summary: "{{ $labels.stage }} of {{ $labels.rollout }} has nearly spent its budget of {{ $labels.of }}."}
