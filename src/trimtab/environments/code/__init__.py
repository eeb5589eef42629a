"""Getting Terraform and addon code, and telling when it has changed."""
