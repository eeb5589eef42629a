# A single PostgreSQL server from a ClusterDefinition. An administrator applies the first three objects once.
apiVersion: v1
kind: ConfigMap
metadata:
  name: postgresql-template
  namespace: default
data:
  postgresql.conf: |
    {{- $memory := getContainerMemory (index .podSpec.containers 0) -}}
    listen_addresses = '*'
    # A quarter of the memory limit.
    shared_buffers = {{ if $memory }}{{ div $memory 4194304 }}MB{{ else }}128MB{{ end }}
    work_mem = 4MB
---
apiVersion: apps.kubeblocks.io/v1alpha1
kind: ClusterDefinition
metadata:
  name: postgresql-single
spec:
  connectionCredential:
    username: postgres
    password: $(STRONG_RANDOM_PASSWD)
    host: $(SVC_FQDN)
    port: $(SVC_PORT_postgresql)
  componentDefs:
    - name: postgresql
      workloadType: Stateful
      service:
        ports: [{name: postgresql, port: 5432}]
      configSpecs:
        - name: postgresql-configuration
          templateRef: postgresql-template
          namespace: default
          constraintRef: postgresql
          volumeName: conf
      podSpec:
        containers:
          - name: postgresql
            args: [-c, config_file=/etc/postgresql/postgresql.conf]
            env:
              - name: POSTGRES_PASSWORD
                valueFrom:
                  secretKeyRef: {name: $(CONN_CREDENTIAL_SECRET_NAME), key: password}
            ports: [{name: postgresql, containerPort: 5432}]
            readinessProbe:
              exec:
                command: [pg_isready, -h, 127.0.0.1]
              periodSeconds: 2
              timeoutSeconds: 5
            volumeMounts:
              - {name: conf, mountPath: /etc/postgresql}
              - {name: data, mountPath: /var/lib/postgresql}
---
apiVersion: apps.kubeblocks.io/v1alpha1
kind: ClusterVersion
metadata:
  name: postgresql-single-18
spec:
  clusterDefinitionRef: postgresql-single
  componentVersions:
    - componentDefRef: postgresql
      versionsContext:
        containers: [{name: postgresql, image: "postgres:18"}]
---
apiVersion: apps.kubeblocks.io/v1alpha1
kind: Cluster
metadata:
  name: pg-cluster
spec:
  clusterDefinitionRef: postgresql-single
  clusterVersionRef: postgresql-single-18
  terminationPolicy: Halt
  componentSpecs:
    - name: postgresql
      componentDefRef: postgresql
      resources:
        requests: {memory: 128Mi}
        limits: {memory: 256Mi}
      volumeClaimTemplates:
        - name: data
          spec:
            resources:
              requests: {storage: 1Gi}
