"""Spare a run from inflating the downloaded wheels again: each is installed into the cache once, and copied from there.

The cache is not trusted. Which files are copied, and the hash that each copy must have, come from the wheel itself,
whose pin this run has just checked. The copies are made outside the consumer, and share no storage with the cache.
"""

import hashlib
import shutil
import stat
import zipfile
from collections.abc import Callable
from pathlib import Path

from trtproof import cache, installer
from trtproof.cache import Artifact
from trtproof.errors import UsageError
from trtproof.interpreter import Interpreter
from trtproof.workspace import Workspace

_CHUNK = 4 << 20


def covers(wheel: Artifact) -> bool:
    """A user's own wheels, which can hold gigabytes, leave nothing in the cache. Nor does a pack."""
    return wheel.path.is_relative_to(cache.root()) and installer.is_installed("uv")


def copy(wheel: Artifact, base: Interpreter, workspace: Workspace) -> Path | None:
    """A new folder with the files that the wheel puts into site-packages, or None if it needs a plain install."""
    from trtproof.audit.limits import OverLimit, Unreadable

    entry, folder = cache.root() / "unpacked" / wheel.sha256, workspace.folder("unpacked")

    def fill() -> None:
        installer.run(installer.into_folder(entry, base), [wheel], workspace.folder("index"), base, workspace)

    try:
        with zipfile.ZipFile(wheel.path) as archive:
            if _unpacks_as_it_is(archive.namelist()) and (
                _copied_intact(archive, entry, folder) or _refilled(archive, entry, folder, fill)
            ):
                return folder
    except (UsageError, OSError, zipfile.BadZipFile, KeyError, OverLimit, Unreadable):
        pass  # a read-only or full cache must not stop a run, and the plain install names any other cause
    workspace.discard(folder)
    return None


def _refilled(archive: zipfile.ZipFile, entry: Path, folder: Path, fill: Callable[[], None]) -> bool:
    with cache.locked(entry):
        if intact := _copied_intact(archive, entry, folder):  # another run has filled it meanwhile
            return True
        try:
            shutil.rmtree(entry, ignore_errors=True)
            fill()
            intact = _copied_intact(archive, entry, folder)
        finally:
            if not intact:  # on a full disk, the plain install needs the room
                shutil.rmtree(entry, ignore_errors=True)
    return intact


def _unpacks_as_it_is(names: list[str]) -> bool:
    """An installer moves what is in a `.data` folder elsewhere."""
    from trtproof.audit.manifest import dist_infos, name_faults

    moved = any(name.partition("/")[0].endswith(".data") for name in names)
    return len(dist_infos(names)) == 1 and not moved and not any(name_faults(names, fold_case=False))


def _copied_intact(archive: zipfile.ZipFile, entry: Path, folder: Path) -> bool:
    from trtproof.audit.manifest import Manifest, dist_infos
    from trtproof.audit.results import Faults

    members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
    record = f"{dist_infos(list(members))[0]}/RECORD"
    listing = archive.read(record)
    manifest = Manifest(record, listing, faults := Faults())
    for parent in {name.rpartition("/")[0] for name in members}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    (folder / record).write_bytes(listing)
    del members[record]
    buffer = memoryview(bytearray(_CHUNK))
    for name, member in members.items():
        source, target = entry / name, folder / name
        if not source.is_file() or source.stat().st_size != member.file_size:
            return False
        digest = hashlib.new(manifest.algorithm(name))
        with source.open("rb", buffering=0) as reader, target.open("wb") as writer:
            while length := reader.readinto(buffer):
                digest.update(buffer[:length])
                writer.write(buffer[:length])
        manifest.check(name, digest.digest(), member.file_size)
        if member.external_attr >> 16 & stat.S_IXUSR:
            target.chmod(0o755)
    return not any(faults)
