"""Nodes as a cloud's kubelets report them, about 10 KB each, and no two alike."""

import hashlib

from devcluster.client import Object, manifest

_POOLS = (("general", 8, 32), ("compute", 32, 64), ("memory", 16, 128), ("small", 2, 8), ("gpu", 48, 192))


def realistic_node(index: int) -> Object:
    pool, cores, gibibytes = _POOLS[index % len(_POOLS)]
    name = f"{pool}-{index:05}.compute.internal"
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": f"{pool}.{cores}",
        "topology.kubernetes.io/region": "north-1",
        "topology.kubernetes.io/zone": f"north-1{'ab'[index // 5 % 2]}",
        "example.com/pool": pool,
        "example.com/generation": str(index % 7),
        **{f"cloud.example.com/feature-{number}": f"{pool}-{number}" for number in range(17)},
    }
    sizes = {
        "cpu": f"{cores * 1000 - 90}m",
        "memory": f"{gibibytes * 2**20 - 900_000 - index * 4}Ki",
        "ephemeral-storage": str(95 * 10**9 - index),
        "hugepages-2Mi": "0",
        "pods": "110",
        **({"nvidia.com/gpu": "4"} if pool == "gpu" else {}),
    }
    digests = (hashlib.sha256(bytes(number)).hexdigest() for number in range(35))
    status = {
        "allocatable": sizes,
        "capacity": sizes,
        "addresses": [{"type": "Hostname", "address": name}],
        "conditions": [
            {
                "type": each,
                "status": str(each == "Ready"),
                "reason": "KubeletReports",
                "lastHeartbeatTime": "2030-01-01T00:00:00Z",
            }
            for each in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
        ],
        "images": [
            {"names": [f"example.com/team/app@sha256:{each}", f"example.com/team/app:{each[:8]}"], "sizeBytes": 10**8}
            for each in digests
        ],
    }
    taints = [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}] if pool == "gpu" else []
    metadata = {"labels": labels, "annotations": {"cloud.example.com/instance": f"i-{index:017x}"}}
    return manifest("Node", name, "", metadata, spec={"taints": taints}, status=status)
