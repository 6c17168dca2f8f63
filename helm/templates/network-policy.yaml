{{- if .Values.networkPolicy.enabled }}
{{- range .Values.networkPolicy.agentNamespaces | default (list .Release.Namespace) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "greenroom.name" $ }}-shadow-agent
  namespace: {{ quote . }}
  labels: {{- include "greenroom.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {greenroom/shadow-agent: {{ quote $.Release.Name }}}
  policyTypes: [Egress]
  # The agent is given the gateway by its address, so it needs no DNS.
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "greenroom.selector" $ | nindent 14 }}
              app.kubernetes.io/component: worker
      ports:
        - {protocol: TCP, port: {{ $.Values.ports.gateway }}}
{{- end }}
{{- with .Values.networkPolicy.metricsNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "greenroom.name" $ }}-metrics
  labels: {{- include "greenroom.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "greenroom.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  # The dispatcher's probes are on the metrics port too. No policy keeps a pod's own node from it.
  ingress:
    - ports:
        - {protocol: TCP, port: {{ $.Values.ports.http }}}
        - {protocol: TCP, port: {{ $.Values.ports.gateway }}}
    - from:
        - namespaceSelector:
            matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
      ports:
        - {protocol: TCP, port: {{ $.Values.ports.metrics }}}
{{- end }}
{{- end }}
