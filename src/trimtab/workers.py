"""Running what a user's text can make slow or huge in a process of its own, which is killed past its limits.

A worker is a fork, so it starts in milliseconds with its work in hand, and ends with it. Only results are pickled.
"""

import contextlib
import functools
import gc
import math
import os
import pickle
import resource
import signal
import threading
import time
import warnings
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from trimtab import waiting
from trimtab.errors import TrimtabError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
Functions = Mapping[str, Callable[..., Any]]

MEGABYTES = 512
AT_ONCE = 4  # and one for each namespace

_LOOK_EVERY = 0.25
_LOW_PRIORITY = 10  # from its first look on, so that short work is quick and long work takes only what is spare
_STARVED = 60  # times its processor time: only a worker that hangs takes that long
_REMEMBERED_CHARACTERS = 8 * 2**20


@dataclass(frozen=True, eq=False)
class _Result:
    size: int
    content: Any
    has_failed: bool = False


_busy: list[str] = []  # the namespace of each worker that computes
_freed = threading.Condition()
_recent: OrderedDict[Hashable, _Result] = OrderedDict()
_results = weakref.WeakValueDictionary[Hashable, _Result]()  # the recent ones, and those that a pass still holds
_remembering = threading.Lock()
_operator: "Connection | None" = None  # in a worker


class LimitError(TrimtabError):
    """Its text ends a sentence that begins with what was being done."""


def call(work: Callable[[Functions], T], seconds: float, outside: Functions | None = None) -> T:
    """It blocks. `work` is given stand-ins for the `outside` functions, which run here and whose time does not count.

    Raises LimitError, and whatever `work` or one of those functions raises.
    """
    from multiprocessing import connection

    turn, outside = waiting.TURN.get(), outside or {}
    ours, theirs = connection.Pipe()
    with ours, theirs, contextlib.ExitStack() as stack:
        with _slot(turn):
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # it needs no other thread
                pid = os.fork()
            if pid == 0:
                _serve(theirs, work, seconds, outside)
            stack.callback(_end, pid)
            theirs.close()
            kind, content = _next(ours, pid, seconds, turn)
        while kind == "call":
            answer = outside[content[0]](*content[1])
            with _slot(turn):
                ours.send(answer)
                kind, content = _next(ours, pid, seconds, turn)
    if kind == "raise":
        error = content[0].__new__(content[0])  # pickle would call __init__, with other arguments than it takes
        error.args, error.__dict__ = content[1:]
        raise error
    result: T = content
    return result


def remembered(key: Hashable, size: int, work: Callable[[], T]) -> T:
    """What `work` gives or raises, worked out once. On the event loop it raises Unready instead of blocking."""
    import asyncio  # `trimtab --help` loads this module

    if (found := _results.get(key)) is None:
        with contextlib.suppress(RuntimeError):
            asyncio.get_running_loop()
            raise waiting.Unready(functools.partial(_work_out, key, size, work))
        found = _work_out(key, size, work)
    _keep(key, found)
    if found.has_failed:
        raise found.content.with_traceback(None)
    result: T = found.content
    return result


def shared(key: Hashable, work: Callable[[], T]) -> T:
    """A step that several workers take. One works it out, and those that start later get a copy of their own."""
    if _operator is None:
        return work()
    if found := _results.get(key):
        copy: T = pickle.loads(zlib.decompress(found.content))
        return copy
    result = work()
    packed = zlib.compress(pickle.dumps(result), level=1)
    _operator.send(("share", (key, packed)))
    _keep(key, _Result(len(packed), packed))
    return result


def _work_out(key: Hashable, size: int, work: Callable[[], object]) -> _Result:
    try:
        found = _Result(size, work())
    except TrimtabError as error:
        found = _Result(size, error, has_failed=True)
    _keep(key, found)
    return found


def _keep(key: Hashable, result: _Result) -> None:
    with _remembering:
        if key in _recent:
            _recent.move_to_end(key)
            return
        _results[key] = _recent[key] = result
        while sum(each.size for each in _recent.values()) > _REMEMBERED_CHARACTERS:
            _recent.popitem(last=False)


@contextlib.contextmanager
def _slot(turn: waiting.Turn | None) -> Iterator[None]:
    namespace = turn.namespace if turn else ""
    with _freed:
        while len(_busy) >= AT_ONCE or (turn and namespace in _busy):
            _freed.wait(_LOOK_EVERY)
            _check_wanted(turn)
        _busy.append(namespace)
    try:
        yield
    finally:
        with _freed:
            _busy.remove(namespace)
            _freed.notify_all()


def _check_wanted(turn: waiting.Turn | None) -> None:
    if turn and turn.is_over:  # a thread cannot be cancelled from outside
        raise InterruptedError("the pass that wanted it has ended")


def _next(pipe: "Connection", pid: int, seconds: float, turn: waiting.Turn | None) -> tuple[str, Any]:
    deadline = time.monotonic() + max(seconds, 1) * _STARVED
    while (message := _receive(pipe, pid, seconds, turn, deadline))[0] == "share":
        key, packed = message[1]
        _keep(key, _Result(len(packed), packed))
    return message


def _receive(
    pipe: "Connection", pid: int, seconds: float, turn: waiting.Turn | None, deadline: float
) -> tuple[str, Any]:
    while not pipe.poll(_LOOK_EVERY):
        _check_wanted(turn)
        if time.monotonic() > deadline:
            raise TimeoutError("a worker process hangs")
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PGRP, pid, _LOW_PRIORITY)
    try:
        kind, content = pipe.recv()
    except (EOFError, OSError):
        ending = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        if ending and ending.si_status == signal.SIGPROF:
            raise LimitError(f"it computed for more than {seconds:g} s") from None
        if ending and ending.si_code != os.CLD_EXITED:  # as the kernel does when the container is full
            raise ChildProcessError(f"a worker process was killed by signal {ending.si_status}") from None
        raise LimitError(f"it needs more than {MEGABYTES} MB of memory") from None
    return kind, content


def _end(pid: int) -> None:
    for kill in (os.killpg, os.kill):  # it may not have its group yet
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def _serve(pipe: "Connection", work: Callable[[Functions], object], seconds: float, outside: Functions) -> NoReturn:
    global _operator, _remembering
    _operator, _remembering = pipe, threading.Lock()  # another thread may have held the old one at the fork

    def stand_in(name: str, *arguments: object) -> object:
        pipe.send(("call", (name, arguments)))
        return pipe.recv()

    try:
        _confine(pipe.fileno(), seconds)
        pipe.send(("return", work({name: functools.partial(stand_in, name) for name in outside})))
    except Exception as error:
        if not isinstance(error, MemoryError):
            pipe.send(("raise", (type(error), error.args, error.__dict__)))
    finally:
        os._exit(0)


def _confine(kept: int, seconds: float) -> None:
    """The programs that it starts inherit the limits."""
    gc.freeze()  # collecting would copy the parent's pages, and close its files
    os.setpgid(0, 0)
    waiting.TURN.set(None)
    signal.set_wakeup_fd(-1)
    os.closerange(3, kept)
    os.closerange(kept + 1, os.sysconf("SC_OPEN_MAX"))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(seconds) + 1,) * 2)
    with contextlib.suppress(OSError):  # only Linux has both
        inherited = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (inherited + MEGABYTES * 2**20,) * 2)
