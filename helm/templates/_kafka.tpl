{{/* How a pod reaches the brokers. Each takes the values under `kafka`. */}}

{{- define "greenroom.kafkaEnv" -}}
{{- if .brokers }}
- {name: GREENROOM_KAFKA, value: {{ quote .brokers }}}
- {name: GREENROOM_KAFKA_TLS, value: {{ quote .tls }}}
{{- if .caSecretName }}
- {name: GREENROOM_KAFKA_CA, value: /etc/greenroom/kafka-ca/ca.crt}
{{- end }}
{{- if .certSecretName }}
- {name: GREENROOM_KAFKA_CERT, value: /etc/greenroom/kafka-client/tls.crt}
- {name: GREENROOM_KAFKA_KEY, value: /etc/greenroom/kafka-client/tls.key}
{{- end }}
{{- if .sasl }}
- {name: GREENROOM_KAFKA_SASL, value: {{ .sasl }}}
{{- with .oauth }}
{{- $extensions := list }}
{{- range $key, $value := .extensions }}
{{- $extensions = append $extensions (printf "%s=%s" $key $value) }}
{{- end }}
{{- include "greenroom.envIfSet" (dict
  "GREENROOM_KAFKA_OAUTH_URL" .url
  "GREENROOM_KAFKA_OAUTH_SCOPE" .scope
  "GREENROOM_KAFKA_OAUTH_CA" (and .caSecretName "/etc/greenroom/kafka-oauth-ca/ca.crt")
  "GREENROOM_KAFKA_OAUTH_TOKEN_FILE" (and (or .serviceAccountAudience .tokenSecretName) "/etc/greenroom/kafka-token/token")
  "GREENROOM_KAFKA_OAUTH_EXTENSIONS" (join "," $extensions)
) }}
{{- end }}
{{- end }}
{{- if and .sasl .loginSecretName }}
{{ include "greenroom.fromSecret" (list "GREENROOM_KAFKA_USER" .loginSecretName "username") }}
{{ include "greenroom.fromSecret" (list "GREENROOM_KAFKA_PASSWORD" .loginSecretName "password") }}
{{- end }}
{{- end }}
{{- end }}

{{- define "greenroom.kafkaMounts" -}}
{{- if .caSecretName }}
- {name: kafka-ca, mountPath: /etc/greenroom/kafka-ca, readOnly: true}
{{- end }}
{{- if .certSecretName }}
- {name: kafka-client, mountPath: /etc/greenroom/kafka-client, readOnly: true}
{{- end }}
{{- if (.oauth).caSecretName }}
- {name: kafka-oauth-ca, mountPath: /etc/greenroom/kafka-oauth-ca, readOnly: true}
{{- end }}
{{- if or (.oauth).serviceAccountAudience (.oauth).tokenSecretName }}
- {name: kafka-token, mountPath: /etc/greenroom/kafka-token, readOnly: true}
{{- end }}
{{- end }}

{{- define "greenroom.kafkaVolumes" -}}
{{- with .caSecretName }}
- {name: kafka-ca, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .certSecretName }}
- {name: kafka-client, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with (.oauth).caSecretName }}
- {name: kafka-oauth-ca, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with (.oauth).tokenSecretName }}
- {name: kafka-token, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with (.oauth).serviceAccountAudience }}
- {name: kafka-token, projected: {sources: [{serviceAccountToken: {audience: {{ quote . }}, path: token}}]}}
{{- end }}
{{- end }}
