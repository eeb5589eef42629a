"""Asking a server for its role, and waiting in its container until the answer changes.

The waiting repeats, in the container, the very command that last told the role. So between changes it costs no request.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from trimtab.kube.pods import Result
from trimtab.profiles import PROFILES, container
from trimtab.profiles.container import PROGRAM_FUNCTION, Container
from trimtab.profiles.errors import UnavailableError

HANDLERS = (*PROFILES, "etcd", "mongodb")
REPEATS = 60  # bounds how long a loop outlives the operator that started it

_ETCD = ["etcdctl", "endpoint", "status", "--write-out=fields", "--command-timeout=2s"]
_ETCD_FIELDS = '"(MemberID|Leader|IsLearner)" : [a-z0-9]+'
# Every member answers this before a login.
_MONGODB = (
    PROGRAM_FUNCTION
    + """
exec "$(first_program mongosh mongo)" --quiet --eval '
  var own = db.runCommand({isMaster: 1});
  print("role:" + (own.ismaster ? "leader" : own.secondary ? "follower" : own.arbiterOnly ? "learner" : ""))'
"""
)
_ACTIONS = """
for action; do v_KB_RSM_LAST_STDOUT=$(sh -c "$action") || exit; export v_KB_RSM_LAST_STDOUT; done
printf 'role:%s\\n' "$v_KB_RSM_LAST_STDOUT"
"""
_WORD = "role:[A-Za-z0-9_.-]*"
_UNTIL_IT_DIFFERS = """
input=$(cat; echo .) left=$1 period=$2 pattern=$3 known=$4; shift 4
while [ $((left -= 1)) -ge 0 ]; do
  sleep "$period" || exit
  [ "$(printf %s "${input%.}" | "$@" 2> /dev/null | grep -oE "$pattern")" = "$known" ] || exit 1
done
"""


@dataclass(frozen=True, slots=True)
class Answer:
    role: str  # leader, follower or learner; a definition's own command may print another word. Empty for none
    command: Sequence[str] = ()
    stdin: str = ""
    pattern: str = ""
    telling: str = ""  # what the pattern has matched in its output

    def until_it_differs(self, period: int) -> tuple[list[str], str]:
        """A command with its input. It ends with 0 if nothing has changed for REPEATS periods."""
        own = [str(REPEATS), str(period), self.pattern, self.telling]
        return ["sh", "-c", _UNTIL_IT_DIFFERS, "trimtab", *own, *self.command], self.stdin


async def ask(place: Container, handler: str, actions: Sequence[str], texts: Sequence[str]) -> Answer:
    """By the `actions`, which are scripts, or else by one of HANDLERS. Raises UnavailableError or ExecError."""
    profile = None if actions else PROFILES.get(handler)
    is_etcd = handler == "etcd" and not actions
    pattern, heard = profile.role_pattern if profile else _ETCD_FIELDS if is_etcd else _WORD, [Answer("")]

    async def listening(command: Sequence[str], stdin: str = "") -> Result:
        result = await place.shell(command, stdin)
        if matches := [found[0] for found in re.finditer(pattern, result.out)]:
            heard.append(Answer("", command, stdin, pattern, "\n".join(matches)))
        return result

    if profile:
        role = await profile(replace(place, shell=listening), texts).role()
        return replace(heard[-1], role=role)
    result = await listening(_ETCD if is_etcd else ["sh", "-c", _ACTIONS if actions else _MONGODB, "trimtab", *actions])
    if result.code:
        raise container.failure("run the role probe", result, "rror")
    if not heard[-1].telling:
        raise UnavailableError("the role probe printed no role")
    return replace(heard[-1], role=_of_etcd(result.out) if is_etcd else heard[-1].telling.rpartition(":")[2].lower())


def _of_etcd(status: str) -> str:
    fields = dict(re.findall(r'"(\w+)" : (\w+)', status))
    if fields.get("IsLearner") == "true":
        return "learner"
    return (
        ""
        if fields.get("Leader") == "0"
        else "leader"
        if fields.get("Leader") == fields.get("MemberID")
        else "follower"
    )
