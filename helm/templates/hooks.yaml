{{- /*
Before a rollback, the migration finds out whether the older release can use the database, and stops the rollback if not.
After one, `revert` is for an upgrade that failed halfway: a new pod stored its contract, and the old pods' files never changed.
It is for the release's own contracts. What was applied to other rollouts is no part of a release, and stays.
*/}}
{{- $jobs := dict "migration" "pre-install,pre-upgrade,pre-rollback" }}
{{- if include "greenroom.contractPaths" . }}
{{- $_ := set $jobs "revert" "post-rollback" }}
{{- end }}
{{- range $job, $hooks := $jobs }}
{{- $own := $.Values.migration }}
{{- $kafka := pick $.Values.kafka "caSecretName" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "greenroom.name" $ }}-{{ $job }}
  labels: {{- include "greenroom.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $hooks }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "greenroom.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $job }}
      annotations: {{ $own.annotations | default dict | toJson }}
    spec:
      {{- include "greenroom.pod" (list $ $own) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: {{ $job }}
          {{- include "greenroom.container" (list $ $own) | nindent 10 }}
          args:
            {{- if eq $job "migration" }}
            - migrate
            {{- else }}
            - revert
            - --by=helm
            - --reason=helm rollback
            {{- include "greenroom.contractPaths" $ | indent 12 }}
            {{- end }}
          # Whatever lets the replicas reach the database, such as one authority for it and the brokers, is here too.
          env:
            {{- include "greenroom.databaseEnv" $.Values.database | indent 12 }}
            {{- range concat $.Values.env ($own.env | default list) }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ concat $.Values.envFrom ($own.envFrom | default list) | default list | toJson }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if eq $job "revert" }}
            - {name: contracts, mountPath: /etc/greenroom/contracts, readOnly: true}
            {{- end }}
            {{- include "greenroom.databaseMounts" $.Values.database | indent 12 }}
            {{- include "greenroom.kafkaMounts" $kafka | indent 12 }}
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 64Mi}}
        {{- if eq $job "revert" }}
        {{- include "greenroom.contractsVolume" $ | nindent 8 }}
        {{- end }}
        {{- include "greenroom.databaseVolumes" $.Values.database | indent 8 }}
        {{- include "greenroom.kafkaVolumes" $kafka | indent 8 }}
{{- end }}
