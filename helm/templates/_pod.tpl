{{/* The parts that all pods share. Each takes a list of the chart's root and the component's values. */}}

{{- define "greenroom.pod" -}}
{{- $root := first . }}{{ $own := last . -}}
automountServiceAccountToken: false
# A Service named greenroom would otherwise set GREENROOM_PORT.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with pick $own "nodeSelector" "tolerations" "affinity" "serviceAccountName" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "greenroom.container" -}}
{{- $root := first . }}{{ $own := last . -}}
image: {{ include "greenroom.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
command: [tini, --, greenroom]
resources: {{ toJson $own.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "greenroom.fromSecret" -}}
- name: {{ index . 0 }}
  valueFrom: {secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 | quote }}}}
{{- end }}

{{/* Takes values by the names of their variables, and leaves out those that are empty. */}}
{{- define "greenroom.envIfSet" -}}
{{- range $name, $value := . }}
{{- with $value }}
- {name: {{ $name }}, value: {{ quote . }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Where a process listens, and what it tells of itself. Takes the chart's root. */}}
{{- define "greenroom.processEnv" }}
- {name: GREENROOM_HOST, value: {{ quote .Values.host }}}
- {name: GREENROOM_METRICS_PORT, value: {{ quote .Values.ports.metrics }}}
- {name: GREENROOM_LOG_FORMAT, value: {{ .Values.logFormat }}}
{{- include "greenroom.envIfSet" (dict "OTEL_EXPORTER_OTLP_ENDPOINT" .Values.otlpEndpoint) }}
{{- end }}

{{/* Takes the name of the port that answers them. */}}
{{- define "greenroom.probes" -}}
startupProbe: {httpGet: {path: /healthz, port: {{ . }}}, periodSeconds: 2, failureThreshold: 90}
livenessProbe: {httpGet: {path: /healthz, port: {{ . }}}, timeoutSeconds: 5, failureThreshold: 6}
readinessProbe: {httpGet: {path: /readyz, port: {{ . }}}, periodSeconds: 5, timeoutSeconds: 8}
{{- end }}
