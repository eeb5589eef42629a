# An ordinary StatefulSet, with nothing of Trimtab's. Its three servers are independent of each other.
apiVersion: v1
kind: Secret
metadata:
  name: pg
stringData:
  password: only-for-the-demo
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pg
data:
  postgresql.conf: |
    listen_addresses = '*'
    shared_buffers = 16MB    # small, for a demo
    work_mem = 4MB
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pg
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: pg}
  template:
    metadata:
      labels: {app: pg}
    spec:
      containers:
        - name: postgres
          image: postgres:18
          args: [-c, config_file=/etc/postgresql/postgresql.conf]
          env:
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: pg, key: password}
          readinessProbe:
            exec:
              command: [pg_isready, -U, postgres]
            periodSeconds: 1
          volumeMounts:
            - {name: conf, mountPath: /etc/postgresql}
            - {name: data, mountPath: /var/lib/postgresql}
      volumes:
        - name: conf
          configMap: {name: pg}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
