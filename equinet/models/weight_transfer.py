"""Initializing a Lightning module from the network of --init."""

import logging
from enum import Enum, auto
from typing import TYPE_CHECKING

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme

if TYPE_CHECKING:
    from equinet.models.module import NetworkModule
    from equinet.models.network import Network

log = logging.getLogger(__name__)


class WeightTransfer(Enum):
    """How many of the source network's tensors were copied."""

    NONE = auto()
    PARTIAL = auto()
    COMPLETE = auto()


def transfer_weights(
    module: NetworkModule, source: Network | None, scheme: Scheme, scale: Scale, lr_factor: float
) -> WeightTransfer:
    """Copy the compatible tensors of `source` into `module`, and log which parts they are.

    Args:
        source: None if the earlier network has another backbone.
        scheme, scale: Those that `source` was trained with.
        lr_factor: Scales the learning rates of a tuned module after a complete transfer.
    """
    copied_names = module.transfer_weights(source, scheme, scale) if source else set()
    remaining_names = set(module.network.state_dict()) - copied_names
    log.info(
        "%s: kept from --init: %s; starts fresh: %s",
        module.name,
        _format_submodules(copied_names),
        _format_submodules(remaining_names),
    )
    module.store_initial_weights(copied_names)
    if not source or not copied_names:
        return WeightTransfer.NONE
    if not copied_names >= set(source.state_dict()):
        return WeightTransfer.PARTIAL
    if module.hparams.tune:
        module.hparams.lr *= lr_factor
        module.hparams.backbone_lr *= lr_factor
    return WeightTransfer.COMPLETE


def _format_submodules(tensor_names: set[str]) -> str:
    submodules = {name.removeprefix("encoder.").partition(".")[0] for name in tensor_names}
    return ", ".join(sorted(submodules)) or "nothing"
