# hello.yaml with a typing error: there is no folder /wwww, so the server exits.
apiVersion: core.oam.dev/v1alpha2
kind: ContainerizedWorkload
metadata:
  name: hello
  annotations:
    trimtab.dev/rollback: "true"
spec:
  containers:
    - name: web
      image: busybox:1.35
      # As PID 1, httpd would ignore SIGTERM.
      command: [sh, -c, 'trap exit TERM; httpd -f -p 8080 -h /wwww & wait $!']
      ports:
        - name: http
          containerPort: 8080
      config:
        - path: /www/index.html
          subPath: true
          value: |
            Hello from the second revision
      resources:
        memory: {required: 16Mi, limits: 64Mi}
      readinessProbe:
        httpGet: {path: /, port: http}
        periodSeconds: 1
