# An ordinary web server. It reads its settings when it starts, and one annotation guards it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  GREETING: Hello from the first commit
  ROOT: /tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    trimtab.dev/guard: "true"
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: busybox:1.35
          # After SIGTERM it serves for a moment more, until it is out of the Service.
          command: [sh, -c, 'echo "$GREETING" > /tmp/index.html; trap "sleep 2; exit" TERM; httpd -f -p 8080 -h "$ROOT" & wait $!']
          envFrom:
            - configMapRef: {name: web}
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
