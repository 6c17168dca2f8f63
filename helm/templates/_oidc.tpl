{{/* Single sign-on, for the API. Each takes the chart's root. */}}

{{- define "greenroom.publicUrl" -}}
{{ .Values.publicUrl | default (ternary (printf "https://%s" .Values.ingress.host) "" .Values.ingress.enabled) }}
{{- end }}

{{- define "greenroom.oidcEnv" -}}
{{- with .Values.oidc }}
{{- if .issuer }}
{{- include "greenroom.envIfSet" (dict
  "GREENROOM_OIDC_ISSUER" .issuer
  "GREENROOM_OIDC_CA" (and .caSecretName "/etc/greenroom/oidc-ca/ca.crt")
  "GREENROOM_OIDC_CLIENT_ID" .clientId
  "GREENROOM_OIDC_SCOPES" .scopes
  "GREENROOM_OIDC_AUDIENCE" .audience
  "GREENROOM_OIDC_ROLES" (toJson .roles)
  "GREENROOM_OIDC_GROUPS_CLAIM" .groupsClaim
  "GREENROOM_PUBLIC_URL" (and .clientId (include "greenroom.publicUrl" $))
) }}
{{- with .clientSecretName }}
{{ include "greenroom.fromSecret" (list "GREENROOM_OIDC_CLIENT_SECRET" . "clientSecret") }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "greenroom.oidcMounts" -}}
{{- if .Values.oidc.caSecretName }}
- {name: oidc-ca, mountPath: /etc/greenroom/oidc-ca, readOnly: true}
{{- end }}
{{- end }}

{{- define "greenroom.oidcVolumes" -}}
{{- with .Values.oidc.caSecretName }}
- {name: oidc-ca, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}
