"""Putting a change to a real server's profile, as the pipeline does."""

from pathlib import Path

from trimtab.profiles.base import Outsider, Proposal


def edited(server, values, path=None):
    """Its mounted files with these values in one of them. None removes a parameter."""
    files, format, path = server.mounted(), server.profile().file_format(), str(path or server.file)
    text = files.get(path, "")
    for name, value in values.items():
        text = format.unset(text, name) if value is None else format.set(text, name, value)
    return files | {path: text}


def write(files):
    for path, text in files.items():
        Path(path).write_text(text)


async def new_errors(server, files, shell=None):
    profile = server.profile(shell=shell)
    before, after = await profile.read(server.mounted(), files)
    old = await profile.errors(before)
    return [str(error) for error in await profile.errors(after) if error not in old]


async def objections(server, files, *, restarts=False, peers=(), outsiders=()):
    profile = server.profile()
    members = [await each.profile().member() for each in (server, *peers)]
    elsewhere = [Outsider("the other", each and each.profile()) for each in outsiders]
    readings = await profile.read(server.mounted(), files)
    return await profile.objections(Proposal(*readings, restarts, members[0], members, elsewhere))


async def reloaded(server, values):
    """Write the values and make them live."""
    profile = server.profile()
    write(edited(server, values))
    await profile.reload(values)
