"""Environments: Terraform code to infrastructure, clusters and addons, within budgets and windows."""
