{{- if .Values.dispatcher.enabled }}
{{- $own := .Values.dispatcher }}
{{- $name := printf "%s-dispatcher" (include "greenroom.name" .) }}
{{- $api := printf "http://%s:%v" (include "greenroom.name" .) .Values.ports.http }}
{{- $config := merge (deepCopy $own.config) (dict "greenroom" $api) | toYaml }}
{{- $kafka := ternary .Values.kafka dict (hasKey $own.config "topic") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "greenroom.labels" . | nindent 4 }}
data:
  dispatch.yaml: {{ quote $config }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "greenroom.labels" . | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- include "greenroom.selector" . | nindent 6 }}
      app.kubernetes.io/component: dispatcher
  template:
    metadata:
      labels: {{- include "greenroom.labels" . | nindent 8 }}
        app.kubernetes.io/component: dispatcher
      annotations: {{ merge (dict "checksum/config" (sha256sum $config)) ($own.annotations | default dict) | toJson }}
    spec:
      {{- include "greenroom.pod" (list . $own) | nindent 6 }}
      terminationGracePeriodSeconds: {{ $own.terminationGracePeriodSeconds | default 120 }}
      containers:
        - name: dispatcher
          {{- include "greenroom.container" (list . $own) | nindent 10 }}
          args: [dispatch, /etc/greenroom/dispatcher/dispatch.yaml]
          env:
            {{- include "greenroom.processEnv" . | indent 12 }}
            {{- include "greenroom.kafkaEnv" $kafka | indent 12 }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom:
            - secretRef: {name: {{ quote $own.secretName }}}
            {{- range $own.envFrom }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
          {{- include "greenroom.probes" "metrics" | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/greenroom/dispatcher, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- include "greenroom.kafkaMounts" $kafka | indent 12 }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: scratch, emptyDir: {sizeLimit: 64Mi}}
        {{- include "greenroom.kafkaVolumes" $kafka | indent 8 }}
{{- end }}
