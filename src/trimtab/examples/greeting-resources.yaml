# The files that greeting.yaml mounts.
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeting-resources
data:
  input.json: |
    {"type": "object", "properties": {"known": {"type": "boolean"}}}
