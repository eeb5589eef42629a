"""Running Helm on the chart."""

import json

from tests.support.programs import trimtab
from tools.chart import CHART
from trimtab import programs
from trimtab.kube import manifests


async def helm(*arguments, values=None):
    given = (CHART, "--values", "-") if values is not None else ()
    return await trimtab(*arguments, *given, stdin=json.dumps(values).encode(), program=[programs.find("helm")])


async def rendered(namespace="system", **values):
    result = await helm("template", "trimtab", "-n", namespace, values=values)
    assert result.code == 0, result.err
    return manifests.parse(result.out.encode(), "the chart")
