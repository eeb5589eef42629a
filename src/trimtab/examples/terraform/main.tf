# terraform_data is built into OpenTofu, so this runs with no provider and no cloud account.

variable "queues" {
  type    = set(string)
  default = []
}

resource "terraform_data" "queue" {
  for_each = var.queues
  input    = "amqp://${local.domain}/${each.key}"
}

output "addresses" {
  value = { for name, queue in terraform_data.queue : name => queue.output }
}

output "domain" {
  value = local.domain
}
