"""The queries of `horovod.common.util`, which take a flag that changes nothing here."""

import torch

from covey.horovod import _basics


def mpi_built(verbose: bool = False) -> bool:
    return _basics.mpi_built()


def gloo_built(verbose: bool = False) -> bool:
    return _basics.gloo_built()


def nccl_built(verbose: bool = False) -> bool:
    return torch.distributed.is_available() and torch.distributed.is_nccl_available()


def ddl_built(verbose: bool = False) -> bool:
    return _basics.ddl_built()


def ccl_built(verbose: bool = False) -> bool:
    return _basics.ccl_built()


def extension_available(ext_base_name: str, verbose: bool = False) -> bool:
    return ext_base_name == "torch"


def gpu_available(ext_base_name: str, verbose: bool = False) -> bool:
    return extension_available(ext_base_name) and torch.cuda.is_available()
