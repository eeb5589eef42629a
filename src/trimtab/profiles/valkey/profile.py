"""Valkey answers as Redis does, under names of its own."""

import re

from trimtab.profiles.redis import values
from trimtab.profiles.redis.client import Access
from trimtab.profiles.redis.profile import Redis


class Valkey(Redis):
    name = "valkey"
    title = "Valkey"
    programs = ("valkey-server", *Redis.programs)
    banner = r"^(Valkey server|Server) v="  # 7.2 gives no name
    main_file = "valkey.conf"
    link_credentials = Redis.link_credentials | {"primaryauth", "primaryuser"}
    access = Access(
        title,
        programs=("valkey-cli", *Redis.access.programs),
        ports=("VALKEY_PORT_NUMBER", "VALKEY_PORT", *Redis.access.ports),
        passwords=("VALKEY_PASSWORD", "VALKEYCLI_AUTH", *Redis.access.passwords),
    )

    @staticmethod
    def identity(name: str) -> str:
        return values.identity(re.sub(r"^primary(?=(auth|user)$)", "master", name))
