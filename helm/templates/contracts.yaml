apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "greenroom.contractsName" . }}
  labels: {{- include "greenroom.labels" . | nindent 4 }}
data: {{- include "greenroom.data" (include "greenroom.files" . | fromYaml) | nindent 2 }}
{{- with (.Values.rollouts).files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "greenroom.rolloutsName" $ }}
  labels: {{- include "greenroom.labels" $ | nindent 4 }}
immutable: true
data: {{- include "greenroom.data" . | nindent 2 }}
{{- end }}
