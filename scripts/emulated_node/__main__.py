"""Fetch and build all that the node needs. The tests then run in a network namespace with no route out."""

import os
import shutil
import sys

from devcluster.binaries import binary
from emulated_node import disk, images
from webhooks.cli.terminal import complain, say
from webhooks.errors import UserError

# By program, the Debian package that has it.
_PROGRAMS = {
    "buildah": "buildah",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "mke2fs": "e2fsprogs",
    "qemu-system-x86_64": "qemu-system-x86",
}


def main() -> None:
    if os.geteuid() or os.uname().machine != "x86_64":
        raise UserError("the emulated node needs root on x86-64 Linux, for debootstrap and a network namespace")
    if missing := [package for program, package in _PROGRAMS.items() if not shutil.which(program)]:
        raise UserError(f"the emulated node needs more programs: apt-get install {' '.join(missing)}")
    for name in ("kube-apiserver", "helm"):
        binary(name)
    say("Building the image")
    archive = images.build()
    say(f"The image takes {archive.stat().st_size / 2**20:.0f} MiB, uncompressed. Making the node's disk")
    disk.make(archive)


try:
    main()
except UserError as error:
    complain(str(error))
    sys.exit(2)
