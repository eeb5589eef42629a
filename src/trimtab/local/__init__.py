"""A real Kubernetes cluster on one machine, for the demo and the tests. The operator never imports it."""
