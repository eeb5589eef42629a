# The account under which an Environment's Jobs run. Terraform code in this namespace has these rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab-runner
  annotations:
    trimtab.dev/runner: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-runner
rules:
  # To read the request, to report, and to keep a state that the backend does not take.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch, create]
  # To keep and lock the state. Code with a backend of its own needs neither.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-runner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab-runner}
subjects:
  - {kind: ServiceAccount, name: trimtab-runner}
