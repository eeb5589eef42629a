"""A Secret's value stays hidden in the spellings that the real OpenTofu gives it."""

import json

from trimtab.kube.kinds import EVENT

CODE = """
variable "password" {}
resource "terraform_data" "thing" { for_each = toset([var.password]) }
output "made_here" { value = "db://me:${"tiger"}@host" }
"""


async def test_a_for_each_key_from_a_secret_is_hidden_in_the_plan_and_the_log(site):
    site.repository.commit({"main.tf": CODE})
    await site.secret("private", password='hunter${a}%{b}"\\\t<é>hunter')
    await site.apply(varsFrom=[{"secretRef": {"name": "private"}}], budget={"addLimit": 0})
    async with site.operating():
        held = await site.reaches("AwaitingApproval")
        plan = held["status"]["plan"]
        await site.annotate("trimtab.dev/approve", plan["id"])
        done = await site.reaches("Ready")
        await site.secret("private", password="rotated-to-this")
        rotated = await site.reaches("AwaitingApproval")

    address = 'terraform_data.thing["(hidden)"]'
    assert (plan["changes"][0]["address"], address in await site.log()) == (address, True)
    public = json.dumps([held, done, rotated, await site.space.all(EVENT), await site.log()])
    assert ("hunter" in public, "tiger" in public) == (False, False)
