"""The node's disk: Debian with containerd, Kubernetes' node programs, the files in `guest/`, and the images."""

import io
import json
import shutil
import tarfile
import tempfile
from hashlib import sha256
from pathlib import Path

from devcluster.binaries import binary
from emulated_node import debian

DISK, KERNEL, INITRD = (debian.HOME / name for name in ("disk", "vmlinuz", "initrd.img"))
# It sleeps, and serves as the pause image too.
IDLE_IMAGE = "localhost/idle:test"
_PACKAGES = (
    *("linux-image-cloud-amd64", "initramfs-tools", "busybox-static", "kmod", "iproute2", "procps"),
    *("containerd", "runc", "containernetworking-plugins", "iptables", "conntrack"),
)


def _tar(files: dict[str, bytes]) -> bytes:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def _idle_image(busybox: Path) -> bytes:
    layer = _tar({"busybox": busybox.read_bytes()})
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": ["/busybox", "sleep", "1d"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer).hexdigest()}"]},
    }
    index = [{"Config": "config.json", "RepoTags": [IDLE_IMAGE], "Layers": ["layer.tar"]}]
    return _tar(
        {"layer.tar": layer, "config.json": json.dumps(config).encode(), "manifest.json": json.dumps(index).encode()}
    )


def make(image: Path) -> None:
    system = debian.system(*_PACKAGES)
    for target in (KERNEL, INITRD):
        shutil.copy(next(system.glob(f"boot/{target.name}-*")), target)
    with tempfile.TemporaryDirectory(dir=debian.HOME) as folder:
        root = Path(folder, "root")
        debian.run("cp", "-a", system, root)
        shutil.copytree(Path(__file__).with_name("guest"), root, dirs_exist_ok=True)
        for name in ("kubelet", "kube-proxy"):
            shutil.copy(binary(name), root / "usr/bin")
        (root / "images").mkdir()
        shutil.copy(image, root / "images")
        (root / "images/idle.tar").write_bytes(_idle_image(system / "bin/busybox"))
        DISK.unlink(missing_ok=True)
        debian.run("mke2fs", "-q", "-t", "ext4", "-d", root, DISK, "6G")
