{{/* The code and files of applied rollouts, for a worker. */}}

{{- define "greenroom.rolloutsFolder" -}}
{{ (.Values.rollouts).folder | default "/etc/greenroom/rollouts" | quote }}
{{- end }}

{{/* Named after what it holds, so that a change replaces the workers. A running agent would keep its old code. */}}
{{- define "greenroom.rolloutsName" -}}
{{ include "greenroom.name" . }}-rollouts-{{ toJson .Values.rollouts.files | sha256sum | trunc 8 }}
{{- end }}

{{- define "greenroom.rolloutsMounts" -}}
{{- if or (.Values.rollouts).files (.Values.rollouts).volume }}
- {name: rollouts, mountPath: {{ include "greenroom.rolloutsFolder" . }}, readOnly: true}
{{- end }}
{{- end }}

{{- define "greenroom.rolloutsVolumes" -}}
{{- with (.Values.rollouts).files }}
- name: rollouts
  configMap:
    name: {{ include "greenroom.rolloutsName" $ }}
    {{- include "greenroom.items" . | indent 4 }}
{{- end }}
{{- with (.Values.rollouts).volume }}
- name: rollouts
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
