# A single MySQL server from a ClusterDefinition. An administrator applies the first three objects once.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mysql-template
  namespace: default
data:
  my.cnf: |
    [mysqld]
    innodb_buffer_pool_size = {{ callBufferSizeByResource (index .podSpec.containers 0) }}
    innodb_redo_log_capacity = 8M
    max_connections = 100
    mysqlx = 0
---
apiVersion: apps.kubeblocks.io/v1alpha1
kind: ClusterDefinition
metadata:
  name: mysql-single
spec:
  connectionCredential:
    username: root
    password: $(STRONG_RANDOM_PASSWD)
    host: $(SVC_FQDN)
    port: $(SVC_PORT_mysql)
  componentDefs:
    - name: mysql
      workloadType: Stateful
      service:
        ports: [{name: mysql, port: 3306}]
      configSpecs:
        - name: mysql-config
          templateRef: mysql-template
          namespace: default
          constraintRef: mysql
          volumeName: conf
      podSpec:
        containers:
          - name: mysql
            env:
              - name: MYSQL_ROOT_PASSWORD
                valueFrom:
                  secretKeyRef: {name: $(CONN_CREDENTIAL_SECRET_NAME), key: password}
            ports: [{name: mysql, containerPort: 3306}]
            readinessProbe:
              tcpSocket: {port: mysql}
              periodSeconds: 1
            volumeMounts:
              - {name: conf, mountPath: /etc/mysql/conf.d}
              - {name: data, mountPath: /var/lib/mysql}
---
apiVersion: apps.kubeblocks.io/v1alpha1
kind: ClusterVersion
metadata:
  name: mysql-single-9
spec:
  clusterDefinitionRef: mysql-single
  componentVersions:
    - componentDefRef: mysql
      versionsContext:
        containers: [{name: mysql, image: "mysql:9"}]
---
apiVersion: apps.kubeblocks.io/v1alpha1
kind: Cluster
metadata:
  name: mysql-cluster
spec:
  clusterDefinitionRef: mysql-single
  clusterVersionRef: mysql-single-9
  terminationPolicy: Halt
  componentSpecs:
    - name: mysql
      componentDefRef: mysql
      resources:
        requests: {cpu: 100m, memory: 512Mi}
        limits: {cpu: "2", memory: 2Gi}
      volumeClaimTemplates:
        - name: data
          spec:
            resources:
              requests: {storage: 1Gi}
