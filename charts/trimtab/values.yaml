image:
  # Build it from the Dockerfile, and push it where your nodes can pull it.
  repository: trimtab
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each brings its CRDs, its controllers and its rights.
features:
  workloads: true
  reconfigure: true  # it brings guards along
  guards: false  # set it to have Guards without reconfigure
  workflows: true
  environments: true

crds:
  # A hook runs `trimtab install` before each install and upgrade. Nothing ever deletes the CRDs.
  install: true
  # Replace the CRDs of the operators that Trimtab succeeds. Stop those first.
  takeOver: false

# Copies of the operator, or of each shard. One leads, and the others stand by.
replicas: 2

# Act only in these, with rights only there. They must exist. Empty for the whole cluster.
namespaces: []
# Or several operators, each for its own namespaces: {blue: [shop, billing], green: [search]}
shards: {}

# Where the operator may run commands in pods, which reconfiguration needs. Empty for wherever it acts.
execNamespaces: []
# Namespaces that objects elsewhere may refer to (--allow-namespace).
allowNamespaces: []
# With `namespaces` or `shards`: where ClusterDefinitions and ConfigConstraints keep their ConfigMaps.
templateNamespaces: []
# More kinds for applications (--allow-kind), each as RESOURCE.GROUP: [routes.route.openshift.io]
allowKinds: []

# It gives each guarded pod its own copy of its ConfigMaps. There is none unless guards or reconfigure run.
webhook:
  enabled: true
  # The API server must be able to reach this port of the operator's pods.
  port: 9443
  # It never sees the pods of kube-system or of the release's namespace, unless you list them here.
  includeNamespaces: []

# A Secret in the release's namespace. Each value is an Apprise URL, which is told of changes that fail or need approval.
notifySecret: ""

# The Prometheus that Guards' checks ask, such as http://prometheus.monitoring:9090.
prometheusUrl: ""

# More flags for `trimtab run`.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}
# Set runAsUser and runAsGroup to null on OpenShift.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

monitoring:
  # A PodMonitor and a PrometheusRule. They need the Prometheus operator.
  prometheus: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}
