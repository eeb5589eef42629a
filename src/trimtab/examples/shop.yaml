# One application: Terraform makes a queue, a web server is told its address, and a workflow runs beside them.
# The operator must be allowed to read the code: trimtab run --source-root examples
apiVersion: core.oam.dev/v1alpha2
kind: Component
metadata:
  name: queues
spec:
  workload:
    apiVersion: clusterops.mmlt.nl/v1
    kind: Environment
    spec:
      infra:
        source: {type: local, url: terraform}
        vars:
          queues: [orders]
  parameters:
    - name: domain
      required: true
      fieldPaths: [spec.infra.envDomain]
---
apiVersion: core.oam.dev/v1alpha2
kind: Component
metadata:
  name: storefront
spec:
  workload:
    apiVersion: core.oam.dev/v1alpha2
    kind: ContainerizedWorkload
    spec:
      containers:
        - name: web
          image: busybox:1.35
          command:
            - sh
            - -c
            - echo "Orders go to $QUEUE" > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait $!
          env:
            - name: QUEUE
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 1
---
apiVersion: core.oam.dev/v1alpha2
kind: Component
metadata:
  name: checkout
spec:
  workload:
    apiVersion: sonataflow.org/v1alpha08
    kind: SonataFlow
    metadata:
      annotations: {sonataflow.org/profile: dev}
    spec:
      flow:
        states:
          - {name: Accept, type: inject, data: {accepted: true}, end: true}
      # A stand-in for the engine, which serves only the health paths. Remove podTemplate to run the real one.
      podTemplate:
        securityContext: {runAsUser: 65534}
        container:
          image: busybox:1.35
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/www/q/health && cd /tmp/www && touch q/health/live q/health/ready q/health/started
              trap exit TERM; httpd -f -p 8080 & wait $!
          startupProbe: {initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 60}
          readinessProbe: {periodSeconds: 1}
---
apiVersion: core.oam.dev/v1alpha2
kind: ApplicationConfiguration
metadata:
  name: shop
spec:
  components:
    - componentName: queues
      parameterValues:
        - {name: domain, value: shop.example.com}
      dataOutputs:
        - {name: order-queue, fieldPath: status.outputs.addresses.orders}
    - componentName: storefront
      dataInputs:
        - valueFrom: {dataOutputName: order-queue}
          toFieldPaths: ["spec.containers[0].env[0].value"]
      traits:
        - trait:
            apiVersion: core.oam.dev/v1alpha2
            kind: ManualScalerTrait
            spec: {replicaCount: 2}
    - componentName: checkout
