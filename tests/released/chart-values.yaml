image:
  # Build the Dockerfile, and push it to your own registry.
  repository: greenroom
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One for each rollout, by file name: --set-file 'contracts.support\.yaml=support.yaml'.
# A change is picked up without a restart. With none, an example is served that stays in shadow.
contracts: {}
# What the contracts name beside them: suites, instructions, a small Python agent.
# An agent's changed code is loaded when its contract changes or its pod restarts, so give it a new version with each change.
files: {}

# Secrets that you make. The database is a postgresql:// URL.
database: {secretName: greenroom-database, key: url}
adminToken: {secretName: greenroom-admin, key: token}

kafka:
  # host:port,host:port. Without any, records come over HTTP only.
  brokers: ""
  tls: false
  # A Secret with ca.crt, in place of the system's authorities.
  caSecretName: ""
  # A Secret with tls.crt and tls.key, for brokers that want a client certificate.
  certSecretName: ""
  # SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN, and a Secret with username and password.
  sasl: ""
  loginSecretName: ""
  schemaRegistry: ""

oidc:
  issuer: ""
  audience: ""
  # Each group's role, as in {support-leads: operator}.
  roles: {}

# Where traces and metrics go, by OTLP over HTTP.
otlpEndpoint: ""
logFormat: json

# For api, worker and controller, such as the secrets that `notify` names, and the variables in docs/commands.md that
# have no value of their own here. Each also has `env` and `envFrom` of its own.
env: []
envFrom: []

api:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 70}

worker:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 70}

controller:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 384Mi}
    limits: {memory: 1Gi}

dispatcher:
  enabled: false
  replicas: 1
  # GREENROOM_TOKEN and the credentials for writes. No other pod gets this Secret.
  secretName: greenroom-dispatcher
  # The dispatcher's file. `greenroom` defaults to this release's API.
  config: {}
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

migration:
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

# The address to listen on. In an IPv6 cluster, "::".
host: 0.0.0.0
ports: {http: 8080, gateway: 8081, metrics: 9464}

disruptionBudget: {enabled: true, maxUnavailable: 1}

ingress:
  enabled: false
  className: ""
  host: ""
  # The console sends its cookie over HTTPS only.
  tlsSecretName: ""
  annotations: {}

monitoring:
  # These two need the Prometheus Operator's resources.
  serviceMonitor: false
  alerts: false
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard: false

networkPolicy:
  # Pods that are labelled `greenroom/shadow-agent: RELEASE` can then reach the gateway, and nothing else.
  enabled: true
  # Where those pods are. By default, in the release's namespace.
  agentNamespaces: []
