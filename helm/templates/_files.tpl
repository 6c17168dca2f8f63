{{/* The contracts, and the files beside them. */}}

{{- define "greenroom.contracts" -}}
{{- $example := dict "example.yaml" (.Files.Get "files/example.yaml") -}}
{{ .Values.contracts | default (ternary $example dict (dig "example" true .Values.AsMap)) | toYaml }}
{{- end }}

{{- define "greenroom.files" -}}
{{ merge (include "greenroom.contracts" . | fromYaml) .Values.files | toYaml }}
{{- end }}

{{/* A ConfigMap's key for a path. It cannot hold a slash. */}}
{{- define "greenroom.key" -}}
{{ ternary (printf "%s.%s" (sha256sum . | trunc 12) (base .)) . (contains "/" .) }}
{{- end }}

{{/* A ConfigMap's data, from texts by their paths. */}}
{{- define "greenroom.data" -}}
{{- $data := dict }}
{{- range $path, $text := . }}
{{- $_ := set $data (include "greenroom.key" $path) $text }}
{{- end }}
{{- toYaml $data }}
{{- end }}

{{/* What puts those back at their paths. Only where there are folders, since a pod is replaced when this list changes. */}}
{{- define "greenroom.items" -}}
{{- if keys . | join "" | contains "/" }}
items:
  {{- range $path, $_ := . }}
  - {key: {{ include "greenroom.key" $path | quote }}, path: {{ quote $path }}}
  {{- end }}
{{- end }}
{{- end }}

{{- define "greenroom.contractPaths" -}}
{{- range $path, $_ := include "greenroom.contracts" . | fromYaml }}
- /etc/greenroom/contracts/{{ $path }}
{{- end }}
{{- end }}

{{- define "greenroom.contractsVolume" -}}
- name: contracts
  configMap:
    name: {{ include "greenroom.contractsName" . }}
    {{- include "greenroom.items" (include "greenroom.files" . | fromYaml) | indent 4 }}
{{- end }}
