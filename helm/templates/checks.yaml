{{- /*
Values that do not fit together, which would otherwise show only when a pod fails. The schema checks each by itself.

`helm upgrade --reuse-values` brings no defaults for values that an older chart lacked, so any template must do without.
*/}}

{{- with .Values.kafka }}
{{- $oauth := .oauth | default dict }}
{{- $sources := compact (list $oauth.url $oauth.serviceAccountAudience $oauth.tokenSecretName) }}
{{- if ne (toString .sasl) "OAUTHBEARER" }}
{{- if compact (values $oauth) }}
{{- fail "the values under kafka.oauth need kafka.sasl=OAUTHBEARER" }}
{{- else if and .sasl (not .loginSecretName) }}
{{- fail "kafka.sasl needs kafka.loginSecretName, a Secret with username and password" }}
{{- end }}
{{- else if ne (len $sources) 1 }}
{{- fail "OAUTHBEARER needs exactly one of url, serviceAccountAudience and tokenSecretName under kafka.oauth" }}
{{- else if and $oauth.url (not .loginSecretName) }}
{{- fail "kafka.oauth.url needs kafka.loginSecretName, a Secret with the client's id as username and its secret as password" }}
{{- else if and (not $oauth.url) (or .loginSecretName $oauth.scope $oauth.caSecretName) }}
{{- fail "kafka.loginSecretName, kafka.oauth.scope and kafka.oauth.caSecretName are for kafka.oauth.url; leave them out" }}
{{- end }}
{{- end }}

{{- with .Values.oidc }}
{{- if and (or .clientSecretName .scopes) (not .clientId) }}
{{- fail "oidc.clientSecretName and oidc.scopes are for the console's login; set oidc.clientId" }}
{{- else if and (or .issuer .clientId .caSecretName) (not (and .issuer .roles (or .clientId .audience))) }}
{{- fail "single sign-on needs oidc.issuer, oidc.roles, and oidc.clientId or oidc.audience" }}
{{- end }}
{{- $url := include "greenroom.publicUrl" $ }}
{{- if and .clientId $url (not (regexMatch "^https?://[^/*?#@ ]+/?$" $url)) }}
{{- fail (printf "a login cannot return to %s; set publicUrl to one host with no path, as in https://greenroom.example.com" $url) }}
{{- end }}
{{- end }}

{{- with .Values.rollouts }}
{{- if and .files .volume }}
{{- fail "rollouts.files and rollouts.volume would be mounted at the same folder; keep one" }}
{{- end }}
{{- range $path, $_ := .files }}
{{- if not (contains "/" $path) }}
{{- fail (printf "rollouts.files has %s in no rollout's folder; name it ROLLOUT/%s" $path $path) }}
{{- end }}
{{- end }}
{{- end }}

{{- with .Values.networkPolicy }}
{{- if and .metricsNamespaces (not .enabled) }}
{{- fail "networkPolicy.metricsNamespaces needs networkPolicy.enabled, or the metrics port stays open to all" }}
{{- end }}
{{- end }}
