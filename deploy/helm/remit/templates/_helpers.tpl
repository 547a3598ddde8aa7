{{- define "remit.labels" -}}
app.kubernetes.io/name: remit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "remit.sandboxNamespace" -}}
{{- $name := .Values.sandbox.namespace | default (printf "%s-sandboxes" .Release.Name) }}
{{- if eq $name .Release.Namespace }}
{{- fail "sandbox.namespace must differ from the release's, since whoever makes pods there can read its Secrets" }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "remit.toml" -}}
{{- /* Helm reads every number as a float, which TOML tells from an integer. */}}
{{- $limits := dict }}
{{- range $name, $amount := .Values.sandbox.limits }}{{ $_ := set $limits $name (int64 $amount) }}{{ end }}
{{- $pods := dict "namespace" (include "remit.sandboxNamespace" .) "helper_image" .Values.image
  "image_pull_secrets" .Values.imagePullSecrets "node_selector" .Values.sandbox.nodeSelector
  "tolerations" .Values.sandbox.tolerations }}
{{- $sandbox := dict "backend" "kubernetes" "image" .Values.sandbox.image "limits" $limits "kubernetes" $pods }}
{{- with .Values.sandbox.runtimeClass }}{{ $_ := set $sandbox "runtime" . }}{{ end }}
{{- $blobs := dict "url" (required "blobs.url must name the bucket that the replicas share" .Values.blobs.url) }}
{{- with .Values.blobs.endpoint }}{{ $_ := set $blobs "endpoint" . }}{{ end }}
{{- with .Values.blobs.region }}{{ $_ := set $blobs "region" . }}{{ end -}}
drain_seconds = {{ int .Values.drainSeconds }}
{{- with .Values.publicUrl }}
public_url = {{ quote . }}
{{- end }}
{{ .Values.config }}
{{ dict "blobs" $blobs "sandbox" $sandbox | toToml }}
{{- end }}
