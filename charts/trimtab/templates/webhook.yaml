{{- /* The operator fills in the Secret and the caBundle. The chart states neither, so an upgrade leaves both alone. */}}
{{- if include "trimtab.hasWebhook" . }}
{{- $excluded := list "kube-system" .Release.Namespace | uniq }}
{{- range .Values.webhook.includeNamespaces }}{{ $excluded = without $excluded . }}{{ end }}
{{- range $shard, $namespaces := .Values.shards | default (dict "" .Values.namespaces) }}
{{- $name := include "trimtab.webhookName" (list $ $shard) }}
{{- $terms := list }}
{{- range $operator, $names := dict "In" $namespaces "NotIn" $excluded }}
  {{- if $names }}
    {{- $terms = append $terms (dict "key" "kubernetes.io/metadata.name" "operator" $operator "values" $names) }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
spec:
  selector: {{ include "trimtab.shardSelector" (list $ $shard) }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}.{{ $.Release.Namespace }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
webhooks:
  {{- range ($.Files.Get "files/webhook.yaml" | fromYaml).webhooks }}
  - clientConfig:
      service: {name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
    namespaceSelector:
      matchExpressions: {{ toJson $terms }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- /* RBAC cannot limit a write to one field, and whoever may rewrite a webhook can alter any object in the cluster. */}}
{{- $policy := printf "%s.%s" (include "trimtab.name" .) .Release.Namespace }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "trimtab.name" . }}"
  validations:
    - message: Trimtab may change only the caBundle of its webhook
      expression: >-
        object.webhooks.map(hook, dyn(hook)).all(new, oldObject.webhooks.map(hook, dyn(hook)).exists(old,
          size(new) == size(old)
          && new.all(field, field == "clientConfig" || new[field] == old[field])
          && new.clientConfig.all(field, field == "caBundle" || new.clientConfig[field] == old.clientConfig[field])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
