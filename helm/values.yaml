image:
  # Build the Dockerfile, and push it to your own registry.
  repository: greenroom
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One for each rollout, by file name: --set-file 'contracts.support\.yaml=support.yaml'.
# A change is picked up without a restart.
contracts: {}
# With no contracts, serve an example that stays in shadow. Turn it off if all rollouts come by `greenroom apply`.
example: true
# What the contracts name beside them: suites, instructions, a small Python agent. Together they may hold 1 MiB.
# A name may have folders: --set-file 'files.prompts/v1\.md=prompts/v1.md'. Then a new name replaces the pods.
# An agent's changed code is loaded when its contract changes or its pod restarts, so give it a new version with each change.
files: {}

# The code and files of the rollouts that come by `greenroom apply`. Only the workers get them.
rollouts:
  # FOLDER/NAME has those of the rollout NAME. Give `files` or `volume`, or put the folder into your image.
  folder: /etc/greenroom/rollouts
  # Up to 1 MiB: --set-file 'rollouts.files.billing/agent\.py=agent.py'. Any change replaces the workers.
  files: {}
  # The source of any volume that all workers can read, as in {persistentVolumeClaim: {claimName: rollouts}}.
  volume: {}

database:
  # A Secret that you make, with a postgresql:// URL.
  secretName: greenroom-database
  key: url
  # A Secret with ca.crt. With it the server's certificate and name are checked, unless the URL has its own sslmode.
  caSecretName: ""
# A Secret that you make.
adminToken: {secretName: greenroom-admin, key: token}

kafka:
  # host:port,host:port. Without any, records come over HTTP only.
  brokers: ""
  tls: false
  # A Secret with ca.crt, in place of the system's authorities.
  caSecretName: ""
  # A Secret with tls.crt and tls.key, for brokers that want a client certificate.
  certSecretName: ""
  # SCRAM-SHA-256, SCRAM-SHA-512, PLAIN or OAUTHBEARER.
  sasl: ""
  # A Secret with username and password. For OAUTHBEARER, they are the client's id and secret.
  loginSecretName: ""
  # For OAUTHBEARER, give one of url, serviceAccountAudience and tokenSecretName.
  oauth:
    # The token endpoint, the scopes to ask it for, and a Secret with its ca.crt. It needs loginSecretName.
    url: ""
    scope: ""
    caSecretName: ""
    # Log in with a token of the pod's service account, for this audience.
    serviceAccountAudience: ""
    # A Secret with token, which something else renews.
    tokenSecretName: ""
    # What to send with the token, as in {logicalCluster: lkc-abc123}.
    extensions: {}
  # For Avro, Protobuf and JSON Schema.
  schemaRegistry: ""

oidc:
  issuer: ""
  # A Secret with ca.crt, in place of the system's authorities.
  caSecretName: ""
  # Turns the console's own login on. Register PUBLIC_URL/login/callback at the issuer.
  clientId: ""
  # A Secret with clientSecret. A public client needs none.
  clientSecretName: ""
  # What a login asks for, as in "email groups offline_access". By default email, profile and groups, if offered.
  scopes: ""
  # The audience that bearer tokens must name. By default, clientId.
  audience: ""
  # Each group's role or list of roles, as in {staff: viewer, billing-leads: operator@billing+refunds}.
  roles: {}
  # The claim that lists the groups. For Entra's app roles, roles.
  groupsClaim: ""

# Where browsers reach the console, for its login. By default https:// and the ingress's host, or else localhost.
publicUrl: ""

# Where traces and metrics go, by OTLP over HTTP.
otlpEndpoint: ""
logFormat: json

# For api, worker, controller and migration, such as the secrets that `notify` names, and the variables in
# docs/reference/commands.md that have no value of their own here. Each of them, and the dispatcher, also takes its own
# `env`, `envFrom`, `annotations`, `nodeSelector`, `tolerations`, `affinity` and `serviceAccountName`.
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
    # A Python agent has four processes, each with up to its `memory` of 2GiB. Add as much for each further one.
    limits: {memory: 9Gi}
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
  # The dispatcher's file, with `rollouts`, `tools` and `concurrency`. `greenroom` defaults to this release's API.
  config: {}
  # To finish the grants in hand: the sum of one grant's timeouts, plus 50. This allows for three steps of 20 seconds.
  terminationGracePeriodSeconds: 120
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

# Also for the Job that puts the contracts back after `helm rollback`.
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
  # If any are listed, only their pods can reach the metrics port. It takes no token, and names every team's rollouts.
  metricsNamespaces: []
