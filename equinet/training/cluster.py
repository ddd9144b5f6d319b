"""Distributed training, under torchrun or SLURM or with `--trainer.devices`.

Every process runs the same training code, and Lightning's DDP joins them on the networks with a
tuned backbone. Rank zero does all other work, and is the only process that writes results.
"""

import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from lightning_fabric.fabric import Fabric
from lightning_fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from torch import distributed

from equinet.errors import EquinetError

# The other ranks block in a broadcast for as long as rank zero works alone.
_BROADCAST_TIMEOUT = timedelta(days=30)


class DistributedContext:
    """This process's role in a run. The constructor gives the context of a single process.

    Attributes:
        is_global_zero: Whether this process has rank zero.
        trainer_arguments: The arguments with which a `Trainer` uses all the processes. Empty for
            a single process.
    """

    def __init__(self) -> None:
        self.is_global_zero = True
        self.trainer_arguments: dict[str, Any] = {}
        self._broadcast_group: Any = None  # A gloo process group, if there are other ranks.

    @classmethod
    def launch_processes(
        cls, accelerator: str, user_arguments: Mapping[str, Any]
    ) -> DistributedContext:
        """Start or join the processes of the run, and return the context of this one.

        Args:
            accelerator: The device type, such as "cpu" or "cuda".
            user_arguments: The `--trainer.*` settings. Under torchrun or `srun`, the launcher's
                topology overrides their `devices` and `num_nodes`.
        """
        environment, devices, node_count = _detect_topology(user_arguments)
        context = cls()
        if (devices, node_count) == (1, 1):
            return context

        device_arguments: dict[str, Any] = {
            "accelerator": accelerator,
            "devices": devices,
            "num_nodes": node_count,
            "plugins": [environment],
        }
        fabric = Fabric(**device_arguments)
        fabric.launch()
        if fabric.world_size > 1:
            strategy = user_arguments.get("strategy", "ddp")
            context.is_global_zero = fabric.is_global_zero
            context.trainer_arguments = device_arguments | {"strategy": strategy}
            context._broadcast_group = distributed.new_group(
                backend="gloo", timeout=_BROADCAST_TIMEOUT
            )
        return context

    def drop_device_arguments(self, user_arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return `user_arguments` without the keys of `trainer_arguments`, except `plugins`.

        With those keys, a `Trainer` that runs only on rank zero would wait for the other ranks
        for ever.
        """
        return {
            name: value
            for name, value in user_arguments.items()
            if name == "plugins" or name not in self.trainer_arguments
        }

    def run_on_rank_zero[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call `function(*arguments)` on rank zero, and return its result on every rank.

        Raises:
            EquinetError: If another process has exited.
        """
        broadcast_buffer: list[Any] = [function(*arguments) if self.is_global_zero else None]
        if self._broadcast_group is not None:
            try:
                distributed.broadcast_object_list(
                    broadcast_buffer, src=0, group=self._broadcast_group
                )
            except RuntimeError as error:
                raise EquinetError(
                    "another process has stopped; see its error message, and restart all the "
                    "processes with --resume"
                ) from error
        result: Result = broadcast_buffer[0]
        return result


def _detect_topology(
    user_arguments: Mapping[str, Any],
) -> tuple[ClusterEnvironment, int | str | list[int], int]:
    """Return the cluster environment, the `devices` of each node and the node count."""
    environment: ClusterEnvironment
    if TorchElasticEnvironment.detect():
        environment = TorchElasticEnvironment()
        node_count = int(os.environ["GROUP_WORLD_SIZE"])
    # A batch script has SLURM's variables too, but only `srun` starts the other tasks.
    elif SLURMEnvironment.detect() and "SLURM_STEP_ID" in os.environ:
        environment = SLURMEnvironment(auto_requeue=False)
        node_count = int(os.environ["SLURM_NNODES"])
    else:
        devices = user_arguments.get("devices", 1)
        return LightningEnvironment(), devices, user_arguments.get("num_nodes", 1)
    return environment, environment.world_size() // node_count, node_count
