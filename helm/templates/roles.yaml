{{- range $role := list "api" "worker" "controller" }}
{{- $own := get $.Values $role }}
{{- $ports := $.Values.ports }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "greenroom.name" $ }}-{{ $role }}
  labels: {{- include "greenroom.labels" $ | nindent 4 }}
spec:
  {{- if not ($own.autoscaling).enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector:
    matchLabels: {{- include "greenroom.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels: {{- include "greenroom.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      annotations: {{ $own.annotations | default dict | toJson }}
    spec:
      {{- include "greenroom.pod" (list $ $own) | nindent 6 }}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "greenroom.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
      containers:
        - name: {{ $role }}
          {{- include "greenroom.container" (list $ $own) | nindent 10 }}
          args:
            - serve
            - --role={{ $role }}
            {{- include "greenroom.contractPaths" $ | indent 12 }}
          env:
            {{- include "greenroom.processEnv" $ | indent 12 }}
            - {name: GREENROOM_PORT, value: {{ quote $ports.http }}}
            {{- include "greenroom.databaseEnv" $.Values.database | indent 12 }}
            {{- include "greenroom.kafkaEnv" $.Values.kafka | indent 12 }}
            {{- if eq $role "api" }}
            {{- include "greenroom.fromSecret" (list "GREENROOM_ADMIN_TOKEN" $.Values.adminToken.secretName $.Values.adminToken.key) | nindent 12 }}
            {{- include "greenroom.oidcEnv" $ | indent 12 }}
            {{- else if eq $role "worker" }}
            # Only this pod knows the tokens that it gave out, so agents come back to its own address.
            - {name: GREENROOM_GATEWAY_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: GREENROOM_GATEWAY_PORT, value: {{ quote $ports.gateway }}}
            - {name: GREENROOM_ROLLOUTS_FOLDER, value: {{ include "greenroom.rolloutsFolder" $ }}}
            {{- include "greenroom.envIfSet" (dict "GREENROOM_SCHEMA_REGISTRY" $.Values.kafka.schemaRegistry) | indent 12 }}
            {{- end }}
            {{- range concat $.Values.env ($own.env | default list) }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ concat $.Values.envFrom ($own.envFrom | default list) | default list | toJson }}
          ports:
            - {name: http, containerPort: {{ $ports.http }}}
            - {name: metrics, containerPort: {{ $ports.metrics }}}
            {{- if eq $role "worker" }}
            - {name: gateway, containerPort: {{ $ports.gateway }}}
            {{- end }}
          {{- include "greenroom.probes" "http" | nindent 10 }}
          {{- if eq $role "api" }}
          # Requests keep coming until every proxy has heard that the pod is going.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          volumeMounts:
            - {name: contracts, mountPath: /etc/greenroom/contracts, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- include "greenroom.databaseMounts" $.Values.database | indent 12 }}
            {{- include "greenroom.kafkaMounts" $.Values.kafka | indent 12 }}
            {{- if eq $role "api" }}
            {{- include "greenroom.oidcMounts" $ | indent 12 }}
            {{- else if eq $role "worker" }}
            {{- include "greenroom.rolloutsMounts" $ | indent 12 }}
            {{- end }}
      volumes:
        {{- include "greenroom.contractsVolume" $ | nindent 8 }}
        - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
        {{- include "greenroom.databaseVolumes" $.Values.database | indent 8 }}
        {{- include "greenroom.kafkaVolumes" $.Values.kafka | indent 8 }}
        {{- if eq $role "api" }}
        {{- include "greenroom.oidcVolumes" $ | indent 8 }}
        {{- else if eq $role "worker" }}
        {{- include "greenroom.rolloutsVolumes" $ | indent 8 }}
        {{- end }}
{{- end }}
