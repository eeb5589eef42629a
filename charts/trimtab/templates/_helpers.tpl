{{- define "trimtab.name" -}}
{{ ternary .Release.Name (printf "%s-trimtab" .Release.Name) (contains "trimtab" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* For cluster-scoped objects, and those in other namespaces: two releases may have one name. */}}
{{- define "trimtab.uniqueName" -}}
{{ include "trimtab.name" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "trimtab.selector" -}}
app.kubernetes.io/name: trimtab
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The labels of one shard's pods. Takes (list $ SHARD). */}}
{{- define "trimtab.shardSelector" -}}
{{ include "trimtab.selector" (first .) | fromYaml | merge (dict "app.kubernetes.io/component" "operator" "trimtab.dev/shard" (last .)) | toJson }}
{{- end }}

{{- define "trimtab.hasWebhook" -}}
{{ if and .Values.webhook.enabled (or .Values.features.guards .Values.features.reconfigure) }}true{{ end }}
{{- end }}

{{/* Of a shard's Service and Secret. A Service's name is short, starts with a letter and has no dot. Takes (list $ SHARD). */}}
{{- define "trimtab.webhookName" -}}
{{- $name := list (include "trimtab.name" (first .)) (last .) "webhook" | compact | join "-" }}
{{- regexMatch "^[a-z][-a-z0-9]{0,62}$" $name | ternary $name (printf "trimtab-%s-webhook" (sha256sum $name | trunc 10)) }}
{{- end }}

{{- define "trimtab.labels" -}}
{{ include "trimtab.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "trimtab.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The features that are on, separated by commas. */}}
{{- define "trimtab.features" -}}
{{- $on := list }}
{{- range $name, $isOn := .Values.features }}{{ if $isOn }}{{ $on = append $on $name }}{{ end }}{{ end }}
{{- join "," $on | required "features: all are off; switch at least one on" }}
{{- end }}

{{/* Every namespace that is listed, separated by commas. Empty for the whole cluster. */}}
{{- define "trimtab.listed" -}}
{{- if and .Values.namespaces .Values.shards }}{{ fail "namespaces, shards: both are set; keep one" }}{{ end }}
{{- $all := .Values.namespaces | default list | uniq }}
{{- range $shard, $namespaces := .Values.shards }}
  {{- range $namespaces }}
    {{- if has . $all }}{{ fail (printf "shards.%s: the namespace %s is listed twice; keep it in one shard" $shard .) }}{{ end }}
    {{- $all = append $all . }}
  {{- end }}
{{- end }}
{{- join "," $all }}
{{- end }}

{{/* The rules of one scope, for the features that are on. Takes (list $ SCOPE). */}}
{{- define "trimtab.rules" -}}
{{- $root := first . }}
{{- $known := $root.Files.Get "files/rules.yaml" | fromYaml }}
{{- $rules := list }}
{{- range include "trimtab.features" $root | splitList "," }}
  {{- $rules = concat $rules (dig "features" . (last $) list $known) }}
{{- end }}
{{- if $rules }}{{ uniq $rules | toYaml }}{{ end }}
{{- end }}

{{/* Grants a ClusterRole in one namespace, or everywhere. Takes (list $ ROLE NAMESPACE). */}}
{{- define "trimtab.binding" -}}
{{- $root := first . }}
{{- $name := printf "%s:%s" (include "trimtab.uniqueName" $root) (index . 1) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRoleBinding" "RoleBinding" (empty (last .)) }}
metadata:
  name: {{ $name | quote }}
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "trimtab.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "trimtab.name" $root | quote }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{- define "trimtab.pod" -}}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "trimtab.container" -}}
image: {{ include "trimtab.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
