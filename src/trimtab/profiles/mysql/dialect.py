"""Where MySQL and its forks use other words for the same thing."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Dialect:
    title: str
    clients: tuple[str, ...]
    prefixes: tuple[str, ...]  # of its images' variables, such as MYSQL in MYSQL_ROOT_PASSWORD
    no_limits: str  # the assignments that lift those on a session's statements
    login_option: str  # lets the client log in to a server whose keys it has never seen
    groups: tuple[str, ...]  # those of an option file that the server reads; {} stands for its version
    logs_by_default: bool  # whether it has a binary log unless told otherwise
