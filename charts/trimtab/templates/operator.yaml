{{- range $shard, $namespaces := .Values.shards | default (dict "" .Values.namespaces) }}
{{- $name := list (include "trimtab.name" $) $shard | compact | join "-" }}
{{- $selector := include "trimtab.shardSelector" (list $ $shard) | fromJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
spec:
  replicas: {{ $.Values.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{ toJson $selector }}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "trimtab.name" $ }}
      {{- include "trimtab.pod" $ | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $selector }}
      containers:
        - name: operator
          {{- include "trimtab.container" $ | nindent 10 }}
          args:
            - run
            - --controllers={{ include "trimtab.features" $ }}
            - --metrics-addr=:8080
            - {{ printf "--runner-image=%s" (include "trimtab.image" $) | quote }}
            {{- if include "trimtab.hasWebhook" $ }}
            - --webhook-addr=:{{ $.Values.webhook.port }}
            - --webhook-service={{ include "trimtab.webhookName" (list $ $shard) }}.{{ $.Release.Namespace }}
            {{- range $.Values.webhook.includeNamespaces }}
            - --webhook-include={{ . }}
            {{- end }}
            {{- end }}
            {{- with $.Values.prometheusUrl }}
            - {{ printf "--prometheus-url=%s" . | quote }}
            {{- end }}
            {{- with $.Values.notifySecret }}
            - {{ printf "--notify-secret=%s/%s" $.Release.Namespace . | quote }}
            {{- end }}
            {{- range $namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- range $.Values.allowNamespaces }}
            - --allow-namespace={{ . }}
            {{- end }}
            {{- range $.Values.allowKinds }}
            - --allow-kind={{ . }}
            {{- end }}
            {{- range $.Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: HOME, value: /tmp}
            {{- range $.Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            {{- if include "trimtab.hasWebhook" $ }}
            - {name: webhook, containerPort: {{ $.Values.webhook.port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $.Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $.Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if gt (int $.Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- end }}
