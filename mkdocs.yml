# `make docs` builds the manual into site/.
site_name: Greenroom
site_description: Shadow-mode and canary rollouts for AI agents
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [scripts/docs_hooks.py]
watch: [CHANGELOG.md, examples]

# This theme comes with MkDocs, fonts included. Only its highlighter would be loaded from another host.
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [site.css]
plugins: [search]
markdown_extensions:
  - toc: {permalink: true}
  - codehilite: {guess_lang: false, noclasses: true, nobackground: true}

nav:
  - Overview: index.md
  - Tutorial:
      - A first live refund: tutorial.md
  - Guides:
      - guides/connect-your-events.md
      - guides/leave-shadow.md
      - guides/go-live.md
      - guides/test-before-a-release.md
      - guides/upgrade-a-model.md
      - guides/kubernetes.md
      - guides/serve-many-teams.md
      - guides/delivery.md
      - guides/answer-an-alert.md
      - guides/restoring.md
      - guides/upgrade-greenroom.md
  - Reference:
      - Basics:
          - reference/concepts.md
          - reference/glossary.md
          - reference/contract.md
          - reference/limits.md
      - Interfaces:
          - reference/commands.md
          - reference/api.md
          - reference/client.md
          - reference/console.md
      - Getting records in:
          - reference/inputs.md
          - reference/outcomes.md
          - reference/files.md
          - reference/kafka.md
          - reference/traces.md
      - Calling the agent:
          - reference/agents.md
          - reference/isolation.md
          - reference/gateway.md
          - reference/candidates.md
      - Measuring:
          - reference/comparing-text.md
          - reference/readings.md
          - reference/metrics.md
          - reference/topics.md
          - reference/drift.md
          - reference/advice.md
      - Rolling out:
          - reference/ladder.md
          - reference/planning.md
          - reference/canary.md
          - reference/dispatching.md
          - reference/references.md
      - Testing the agent:
          - reference/drills.md
          - reference/suites.md
          - reference/knowledge.md
          - reference/suite-runs.md
          - reference/judges.md
          - reference/bias.md
      - Operating:
          - reference/service.md
          - reference/teams.md
          - reference/single-sign-on.md
          - reference/monitoring.md
          - reference/notifications.md
          - reference/privacy.md
          - reference/security.md
          - CHANGELOG.md
  - Internals:
      - internals/architecture.md
      - internals/a-task.md
      - internals/store.md
      - internals/statistics.md
      - internals/performance.md
      - internals/contributing.md
