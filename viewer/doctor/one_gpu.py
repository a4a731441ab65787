"""How several NCCL ranks share one GPU, for the doctor and for the kit in tests/gpu."""

from __future__ import annotations


def variables(name: str) -> dict[str, str]:
    """For one rank, before its first NCCL call. No other rank may have its `name`."""
    return {
        # NCCL refuses two ranks on one GPU of one host, so each poses as a host of its own.
        "NCCL_HOSTID": f"rank-{name}",
        "LOCAL_RANK": "0",
        "NCCL_NET": "Socket",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "NCCL_P2P_DISABLE": "1",
        "NCCL_SHM_DISABLE": "1",
        "NCCL_NVLS_ENABLE": "0",
        "NCCL_MNNVL_ENABLE": "0",
        "NCCL_MAX_NCHANNELS": "2",
    }
