{{- $listed := include "trimtab.listed" . | splitList "," | compact }}
{{- $own := include "trimtab.rules" (list . "own") | fromYamlArray }}
{{- range .Values.allowKinds }}
  {{- $parts := splitn "." 2 . }}
  {{- $verbs := list "create" "delete" "get" "list" "patch" "watch" }}
  {{- $own = append $own (dict "apiGroups" (list ($parts._1 | default "")) "resources" (list $parts._0) "verbs" $verbs) }}
{{- end }}
{{- $everywhere := list "" }}
{{- $acting := $listed | default $everywhere }}
{{- $roles := dict
  "own" (list (toYaml $own) $acting)
  "cluster" (list (include "trimtab.rules" (list . "cluster")) $everywhere)
  "exec" (list (include "trimtab.rules" (list . "exec")) (.Values.execNamespaces | default $acting | uniq)) }}
{{- if $listed }}
  {{- $_ := set $roles "leases" (list ((.Files.Get "files/rules.yaml" | fromYaml).leases | toYaml) (list .Release.Namespace)) }}
  {{- $_ := set $roles "elsewhere" (list (include "trimtab.rules" (list . "elsewhere")) (concat (.Values.allowNamespaces | default list) (.Values.templateNamespaces | default list) | uniq)) }}
{{- end }}
{{- if include "trimtab.hasWebhook" . }}
  {{- $secrets := list }}
  {{- $configurations := list }}
  {{- range $shard, $_ := .Values.shards | default (dict "" list) }}
    {{- $secrets = append $secrets (include "trimtab.webhookName" (list $ $shard)) }}
    {{- $configurations = append $configurations (printf "%s.%s" (last $secrets) $.Release.Namespace) }}
  {{- end }}
  {{- $known := (.Files.Get "files/rules.yaml" | fromYaml).webhook }}
  {{- $_ := set $roles "certificate" (list (set $known.secret "resourceNames" $secrets | list | toYaml) (list .Release.Namespace)) }}
  {{- $_ := set $roles "webhook" (list (set $known.configuration "resourceNames" $configurations | list | toYaml) $everywhere) }}
{{- end }}
{{- with .Values.notifySecret }}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .) "verbs" (list "get") }}
  {{- $_ := set $roles "notify" (list (list $rule | toYaml) (list $.Release.Namespace)) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "trimtab.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
{{- range $role, $grant := $roles }}
{{- if and (first $grant) (last $grant) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ include "trimtab.uniqueName" $ }}:{{ $role }}"
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
rules: {{- first $grant | nindent 2 }}
{{- range last $grant }}
{{- include "trimtab.binding" (list $ $role .) }}
{{- end }}
{{- end }}
{{- end }}
