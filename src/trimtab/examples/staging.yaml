# The operator must be allowed to read the code: trimtab run --source-root examples
apiVersion: clusterops.mmlt.nl/v1
kind: Environment
metadata:
  name: staging
spec:
  infra:
    envDomain: staging.example.com
    source: {type: local, url: terraform}
    budget: {addLimit: 10, deleteLimit: 0}
    vars:
      queues: [orders, mail]
    outputsSecret: staging-outputs
