{{- $name := include "greenroom.name" . }}
{{- $labels := merge (include "greenroom.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels: {{- include "greenroom.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # A replica that is not ready says so in its metrics.
  publishNotReadyAddresses: true
  selector: {{- include "greenroom.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.ports.metrics }}, targetPort: metrics}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "greenroom.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: metrics, interval: 30s}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- if .Values.dispatcher.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}-dispatcher
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/dispatcher-alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{- include "greenroom.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  greenroom.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
