# A workflow in the dev profile. To run it for real, remove podTemplate: the default image has the engine.
apiVersion: sonataflow.org/v1alpha08
kind: SonataFlow
metadata:
  name: greeting
  annotations:
    sonataflow.org/profile: dev
    sonataflow.org/version: 1.0.0
spec:
  flow:
    states:
      - name: Choose
        type: switch
        dataConditions:
          - {condition: '${ .known }', transition: Welcome back}
        defaultCondition: {end: true}
      - name: Welcome back
        type: inject
        data: {greeting: Good to see you again}
        end: true
  resources:
    configMaps:
      - configMap: {name: greeting-resources}
        workflowPath: schemas
  podTemplate:
    securityContext: {runAsUser: 65534}
    container:
      # A stand-in for the engine. It runs no workflow, and serves only the health paths and the mounted definition.
      image: busybox:1.35
      command:
        - sh
        - -c
        - |
          mkdir -p /tmp/www/q/health && cd /tmp/www && touch q/health/live q/health/ready q/health/started
          ln -sf /home/kogito/serverless-workflow-project/src/main/resources/greeting.sw.json greeting
          trap exit TERM; httpd -f -p 8080 & wait $!
      startupProbe: {initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 60}
      readinessProbe: {periodSeconds: 1}
