{{- /* The CRDs are no part of the release, so neither Helm nor Argo CD can delete them, or the objects in them. */}}
{{- if .Values.crds.install }}
{{- $name := printf "%s-install" (include "trimtab.name" .) }}
{{- $role := printf "%s:install" (include "trimtab.uniqueName" .) }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $early := merge (dict "helm.sh/hook-weight" "-1") $hook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $early }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role | quote }}
  annotations: {{ toJson $early }}
rules: {{- include "trimtab.rules" (list . "install") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role | quote }}
  annotations: {{ toJson $early }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "trimtab.pod" . | nindent 6 }}
      containers:
        - name: install
          {{- include "trimtab.container" . | nindent 10 }}
          args:
            - install
            - --controllers={{ include "trimtab.features" . }}
            {{- if .Values.crds.takeOver }}
            - --take-over
            {{- end }}
{{- end }}
