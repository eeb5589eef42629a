{{- $labels := include "trimtab.labels" . | fromYaml | merge (.Values.monitoring.labels | default dict | deepCopy) }}
{{- if .Values.monitoring.prometheus }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "trimtab.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  # It gives the label job="trimtab", which the alerts and the dashboard select.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "trimtab.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      honorLabels: true  # or an object's namespace would give way to the operator's
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "trimtab.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "trimtab.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  trimtab.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
