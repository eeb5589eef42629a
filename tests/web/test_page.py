"""The page in Chromium, and `trimtab history` on the same events."""

import asyncio
import json
import re
import sys
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from aiohttp import web
from playwright.async_api import expect
from yarl import URL

from tests.support import build, terraform
from tests.support.browser import browsing, look, served
from tests.support.component import FILE, TEXT
from tests.support.guarded import change
from tests.support.isolated import Isolated, workload
from tests.support.programs import ENVIRONMENT as VARIABLES
from tests.support.programs import given, killed_after, operating, start, trimtab, within
from tests.support.space import eventually
from trimtab import features, programs
from trimtab.changes.api import CHANGE, GUARD
from trimtab.environments.api import ENVIRONMENT
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT
from trimtab.runtime import marks
from trimtab.views.actions import identity

MARKUP, PASSWORD = "<img src=x onerror=alert(1)>", "correct-horse-battery"


async def history(space, *arguments):
    result = await trimtab("history", *arguments, "-o", "json", *within(space))
    assert result.code == 0, result.err
    return json.loads(result.out)


async def press(tab, name, role="link"):
    await tab.get_by_role(role, name=name).first.press("Enter")


async def test_it_refuses_strangers_and_has_a_state_for_each_mishap(idle, proxy, tmp_path):
    guard = build.manifest(GUARD, "app", spec={"workloadRef": {"kind": "Deployment", "name": "app"}})
    async with browsing() as tab, served(proxy.kubeconfig, "-n", idle.name) as (process, address):
        home, content = URL(address), tab.locator("#content")
        suspend = home.with_path(f"/suspend/{idle.name}/guard/app", keep_query=True)
        taken = await trimtab("ui", "--port", home.port, "--kubeconfig", proxy.kubeconfig)
        assert (taken.code, taken.out, "--port: cannot listen" in taken.err) == (1, "", True)

        released = asyncio.Event()

        class Late(web.Response):
            async def prepare(self, request):
                await released.wait()
                return await super().prepare(request)

        proxy.intercept = lambda request: None if released.is_set() else Late(status=429)  # it is asked again
        await tab.goto(address, wait_until="commit")
        await expect(tab.get_by_text("Asking the cluster")).to_be_visible()
        await look(tab, "loading")
        released.set()
        await expect(content).to_contain_text("Nothing is guarded here yet")
        await expect(tab.get_by_text("Asking the cluster")).to_be_hidden()
        await look(tab, "empty")
        await idle.put(guard, change("asked", "Deployment", "2"))
        await expect(content).to_contain_text("Guard/app")

        async with aiohttp.ClientSession() as http:
            for method, url, headers, status in (
                ("GET", home, {}, 200),
                ("GET", home.with_query(None), {}, 403),
                ("GET", home.with_query(token="é"), {}, 403),
                ("GET", home.with_query(ticket=""), {}, 403),
                ("GET", home, {"Host": f"example.com:{home.port}"}, 403),
                ("POST", suspend, {"Origin": "http://example.com"}, 403),
                ("POST", suspend, {}, 409),  # nobody has read the cost
                ("GET", suspend, {}, 200),
                ("GET", home.with_path("/nowhere", keep_query=True), {}, 404),
            ):
                async with http.request(method, url, headers=headers) as answer:
                    assert answer.status == status, (method, url, headers)
        assert not marks.is_set(await idle.get(GUARD), marks.SUSPEND)

        await tab.keyboard.press("/")
        await tab.keyboard.type(f"{MARKUP}\n")
        await expect(content).to_contain_text(f"No object has “{MARKUP}”")
        await tab.goto(address)
        proxy.intercept = lambda request: web.Response(status=503, text="down")
        await idle.edit(GUARD, {"metadata": {"labels": {"a": "b"}}})
        await expect(tab.get_by_role("alert")).to_contain_text("Disconnected: the API server answered 503")
        await expect(content).to_contain_text("Guard/app")
        await look(tab, "disconnected")
        proxy.intercept = lambda request: None
        await expect(tab.get_by_role("alert")).to_be_hidden()
        process.terminate()
        await expect(tab.get_by_role("alert")).to_contain_text("trimtab ui has ended")
        await process.wait()

        async with served(await terraform.reader(idle, tmp_path / "reader")) as (_, address):
            await tab.goto(address)
            await expect(content).to_contain_text("You are not allowed")
            await look(tab, "forbidden")
            await tab.get_by_label("Namespace").fill(idle.name)
            await press(tab, "Filter", "button")
            await expect(content).to_contain_text("Some entries are left out")


async def test_the_browser_that_it_opens_gets_an_address_that_works_once(idle, tmp_path, monkeypatch):
    opened = tmp_path / "opened"
    monkeypatch.setitem(VARIABLES, "BROWSER", f"""{sys.executable} -c 'open("{opened}", "w").write("%s")'""")

    async def is_opened():
        return opened.exists() and opened.read_text()

    async with killed_after(await start("ui", *within(idle))) as process, aiohttp.ClientSession() as http:
        await eventually(is_opened)
        printed = URL((await process.stdout.readline()).decode().strip())
        assert (printed.host, printed.query["token"] in opened.read_text()) == ("127.0.0.1", False)
        async with http.get(opened.read_text()) as first, http.get(opened.read_text()) as second:
            assert (first.status, first.url, second.status) == (200, printed, 403)


@pytest.mark.long
async def test_what_needs_a_person_comes_first_and_each_workload_has_a_lane(idle):
    now = datetime.now(UTC)
    for name, phase, minutes_ago, said in (
        ("api", "Succeeded", 100, "confirmed on 3 of 3 pods"),
        ("cache", "AwaitingApproval", 10, "this restarts the only pod, which has 1,204 keys and no persistence"),
        ("search", "RolledBack", 50, f"container app crashed with password={PASSWORD} {MARKUP}"),
        ("web", "Failed", 30, "the image shop/web:2.1 cannot be pulled"),
    ):
        reference = {"workloadRef": {"kind": "Deployment", "name": name}}
        began, is_good = now - timedelta(minutes=minutes_ago), phase == "Succeeded"
        condition = {"reason": phase, "message": said, "lastTransitionTime": objects.format_time(began)}
        conditions = [
            condition | {"type": kind, "status": str(holds), "observedGeneration": 1}
            for kind, holds in (("Ready", is_good), ("Stalled", not is_good))
        ]
        status = {"observedGeneration": 1, "conditions": conditions}
        times = {"startedAt": objects.format_time(began), "endedAt": objects.format_time(began + timedelta(minutes=4))}
        facts = {"phase": phase, "revision": 2, "origin": "Edit", "who": "Helm release shop", "summary": "level=2"}
        await idle.put(*(build.manifest(kind, name, spec=reference) for kind in (GUARD, CHANGE)))
        await idle.put(build.manifest(DEPLOYMENT, name, spec=workload(DEPLOYMENT)["spec"] | {"replicas": 0}))
        await idle.edit(DEPLOYMENT, {"status": {"observedGeneration": 1}}, name, subresource="status")
        await idle.edit(GUARD, {"status": status}, name, subresource="status")
        await idle.edit(CHANGE, {"status": status | facts | times}, name, subresource="status")

    async with browsing() as tab, served(idle.cluster.kubeconfig, "-n", idle.name) as (_, address):
        await tab.goto(address)
        names = [f"Deployment/{name}" for name in ("web", "search", "cache")]
        await expect(tab.locator("article h3 a")).to_have_text(names)
        await expect(tab.locator("tbody .name")).to_have_text([*sorted(names), "Deployment/api"])
        await expect(tab.locator("article").nth(1)).to_contain_text(f"password=*** {MARKUP}")
        await look(tab, "needy")

        for key in ("Tab", "Enter", "Tab"):  # past the header, by the link that skips it
            await tab.keyboard.press(key)
        await expect(tab.get_by_label("Namespace")).to_be_focused()
        await press(tab, "Timeline")
        await expect(tab.locator(".lane .name a")).to_have_text(
            [f"Deployment/{n}" for n in ("cache", "web", "search", "api")]
        )
        places = [float((await dot.get_attribute("cx"))[:-1]) for dot in await tab.locator(".lane circle").all()]
        assert places == pytest.approx([90, 70, 50, 0], abs=2)
        await look(tab, "lanes")
        await tab.get_by_label("Since").select_option("1h")
        await tab.get_by_label("Name", exact=True).fill("/s")
        await press(tab, "Filter", "button")
        await expect(tab.locator(".lane .name a")).to_have_text(["Deployment/search"])
        await tab.reload()
        await expect(tab.get_by_label("Since")).to_have_value("1h")
        await tab.locator(".lane svg a").press("Enter")
        await expect(tab.locator("h1")).to_have_text("Change #2 Rolled back")
        assert PASSWORD not in await tab.content()
        await press(tab, "Timeline")
        await expect(tab.get_by_label("Namespace")).to_have_value(idle.name)


@pytest.mark.long
async def test_an_approval_counts_only_for_the_plan_that_was_read(idle, tmp_path):
    site, user = terraform.Site(idle, tmp_path), await identity.user(idle.client)
    site.repository.commit({"main.tf": terraform.THINGS})
    async with site.operating(), browsing() as tab, served(idle.cluster.kubeconfig, "-n", idle.name) as (_, address):
        await site.apply(budget={"deleteLimit": 0})
        await site.reaches("Ready")
        await tab.goto(address)
        commit = site.repository.commit({"main.tf": terraform.THINGS.replace('"a"', '"b"')}, MARKUP)
        await site.settle()
        await press(tab, "Review the plan")
        content = tab.locator("#content")
        await expect(content.locator(".removed").filter(has_text="input")).to_contain_text('"a" -> null')
        await expect(content).to_contain_text(f"{commit[:10]} {MARKUP} (test)")
        await look(tab, "plan")
        await press(tab, "Approve this plan")
        await expect(tab.locator(".cost")).to_contain_text('It will delete terraform_data.thing["a"]')
        await look(tab, "approve-plan")

        read = await idle.get(ENVIRONMENT)
        await site.edit(vars={"names": ["c"]})
        await site.reaches("AwaitingApproval", after=read)
        await press(tab, "Approve", "button")
        await expect(content).to_contain_text("so nothing was approved")
        assert marks.APPROVE not in objects.annotations(await idle.get(ENVIRONMENT))

        await tab.goto(str(URL(address).with_path(f"/plans/{idle.name}/app", keep_query=True)))
        await press(tab, "Approve this plan")
        await press(tab, "Approve", "button")
        await expect(tab.locator("h1")).to_contain_text("Environment/app Ready")
    assert [(each["result"], each["who"]) for each in await history(idle, "env/app")] == [
        ("Applied", "test"),
        ("Waiting", f"test, commit {commit[:10]}"),
        ("Waiting", "kubectl-edit"),
        ("Applied", f"{user} (trimtab-cli)"),
    ]
    assert "does not restore the data" in (await history(idle, "run/app-4"))["undo"]["how"]


@pytest.mark.real_node
@pytest.mark.long
async def test_a_night_on_call(idle_node, tmp_path):
    space, manifest, user = idle_node, workload(DEPLOYMENT), await identity.user(idle_node.client)
    good = TEXT.replace("1", "2") + f"password = {PASSWORD}\ncolor = {MARKUP}\n"

    async def release(text):
        (tmp_path / "templates").mkdir(exist_ok=True)
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
        for name, obj in (("conf", build.manifest(CONFIG_MAP, "conf", data={FILE: text})), ("app", manifest)):
            (tmp_path / "templates" / f"{name}.yaml").write_text(json.dumps(obj))
        command = ("upgrade", "--install", "--take-ownership", "--force-conflicts", "shop", tmp_path, *within(space))
        assert (result := await trimtab(*command, program=[programs.find("helm")])).code == 0, result.err

    async with (
        operating(space, chosen=features.pick("guards"), webhook=True),
        served(space.cluster.kubeconfig, "-n", space.name) as (_, address),
        browsing() as tab,
    ):
        app = await Isolated.start(space, manifest, checks=[{"exec": {"command": ["test", "-e", "/tmp/live"]}}])
        content, title = tab.locator("#content"), tab.locator("h1")
        await tab.goto(address)
        await expect(content).to_contain_text("Nothing needs a person")

        await release(TEXT.replace("fine", "crash"))
        await expect(tab.locator("article")).to_contain_text("Helm release shop, revision 1")
        await app.reaches("RolledBack", "the edit by Helm release shop, revision 1 failed")
        await look(tab, "overview")
        await press(tab, "Open the last change")
        await expect(title).to_contain_text("Rolled back")
        await expect(tab.locator(".log")).to_contain_text("FATAL: no such mode")
        await expect(tab.locator(".added")).to_contain_text("+mode = crash")
        await expect(tab.locator(".pods li.bad")).to_have_count(1)
        await expect(tab.locator(".phases b")).to_contain_text(["Checking", "Trying", "Rolling back", "Rolled back"])
        await look(tab, "rolled-back")
        text = (await trimtab("history", "change/app-deployment-2", *within(space))).out
        for part in ("Cause:", "FATAL: no such mode", "Pods:", "app-trial-2", "+mode = crash", "Undo:"):
            assert part in text, text

        await space.edit(GUARD, {"spec": {"approval": "Always"}}, app.guard)
        await given(space, [build.manifest(CONFIG_MAP, "conf", data={FILE: good})], "apply")
        await tab.goto(address)
        await press(tab, "Review change #3")
        await expect(content).to_contain_text(f"+color = {MARKUP}")
        await press(tab, "Approve")
        await expect(tab.locator(".cost")).to_contain_text("approval of every change")
        await press(tab, "Approve", "button")
        await expect(tab.locator(".pods li.busy").first).to_be_visible()
        await look(tab, "spreading")
        await expect(title).to_contain_text("Succeeded")
        await tab.reload()
        await expect(tab.locator(".pods li.good")).to_have_count(2)
        await expect(tab.locator(".checks")).to_contain_text("exit code 0 · needs exit code 0")
        assert PASSWORD not in await tab.content() + json.dumps(await history(space, "change/app-deployment-3"))
        await look(tab, "succeeded")
        text = " ".join((await trimtab("history", "change/app-deployment-3", *within(space))).out.split())
        assert "exit code 0 (needs exit code 0)" in text
        assert f"trimtab undo deployment/app -n {space.name} --to 1" in text

        await space.edit(GUARD, {"spec": {"approval": "Disruptive"}}, app.guard)
        await press(tab, "Undo")
        await expect(tab.locator(".cost")).to_contain_text("restarts 2 pods")
        await look(tab, "undo")
        await press(tab, "Undo", "button")
        await expect(title).to_contain_text("#4 Succeeded")
        await app.serves("1")

        container = {"name": manifest["spec"]["template"]["spec"]["containers"][0]["name"]}
        container["env"] = [{"name": "DB_PASSWORD", "value": PASSWORD}, {"name": "ZONE", "value": "north"}]
        await space.client.apply(
            DEPLOYMENT,
            build.manifest(
                DEPLOYMENT, "app", {"namespace": space.name}, spec={"template": {"spec": {"containers": [container]}}}
            ),
            manager="pipeline",
        )
        await space.reaches("Succeeded", "app-deployment-5", kind=CHANGE)
        rolled = (await trimtab("history", "change/app-deployment-5", *within(space))).out
        assert (bool(re.search(r"\+ +value: north", rolled)), PASSWORD in rolled) == (True, False), rolled
        assert "rollout undo deployment/app --to-revision=" in rolled

        await press(tab, "Suspend")
        await expect(tab.locator(".cost")).to_contain_text("neither tries nor undoes")
        await press(tab, "Suspend", "button")
        await expect(title).to_contain_text("Suspended")
        await look(tab, "object")
        await press(tab, "Timeline")
        await expect(tab.locator(".lane svg a")).to_have_count(5)
        await look(tab, "timeline")
    assert [(each["result"], each["who"]) for each in await history(space, "deploy/app", "--since", "1h")][1:] == [
        ("RolledBack", "Helm release shop, revision 1"),
        ("Succeeded", user),
        ("Succeeded", user),
        ("Succeeded", "pipeline"),
    ]
