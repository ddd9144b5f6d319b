"""The Lightning module of the pose classifier."""

from torch import Tensor
from torchmetrics import Metric
from torchmetrics.classification import MulticlassF1Score

from equinet.anatomy.pose import POSES
from equinet.annotations.records import Stage
from equinet.data.datasets.heads import ClassificationExample
from equinet.data.feature_cache import FeatureBatch
from equinet.models.config import CachedNetworkSettings
from equinet.models.encoder import Encoder, get_default_grids
from equinet.models.losses import compute_masked_cross_entropy
from equinet.models.module import NetworkModule, StepOutput
from equinet.models.pose.network import ClassifierNet


class PoseModule(NetworkModule):
    """Trains the pose classifier by cross-entropy.

    `forward` returns (batch, 5) probabilities in the order of `POSES`. The module logs `f1`,
    weighted by the number of examples of each pose.

    Args:
        grids: For each of the backbone's last feature maps, the side in cells of the grid that it
            is pooled to; 0 omits the map. The default depends on the backbone. See `NetworkModule`
            for the rest.
    """

    name = "pose"
    stage = Stage.POSE
    network: ClassifierNet

    def __init__(
        self,
        backbone: str = CachedNetworkSettings.backbone,
        pretrained: bool = True,
        size: int = CachedNetworkSettings.size,
        tune: bool = CachedNetworkSettings.tune,
        lr: float = CachedNetworkSettings.lr,
        backbone_lr: float = CachedNetworkSettings.backbone_lr,
        weight_decay: float = 0.05,
        grids: list[int] | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.initialize_network()

    def build_network(self) -> ClassifierNet:
        hparams = self.hparams
        fallback_grids = [4] if hparams.tune else [5, 3]
        grids = hparams.grids or get_default_grids(hparams.backbone, hparams.tune, fallback_grids)
        return ClassifierNet(hparams.backbone, hparams.size, grids, len(POSES), hparams.pretrained)

    def create_metrics(self, sync_on_compute: bool) -> dict[str, Metric]:
        f1 = MulticlassF1Score(len(POSES), average="weighted", sync_on_compute=sync_on_compute)
        return {"f1": f1}

    def get_encoder(self) -> Encoder:
        return self.network.encoder

    def run_step(self, batch: ClassificationExample[Tensor] | FeatureBatch) -> StepOutput:
        features, examples = self.extract_features(batch)
        logits = self.network.head(features)
        loss = compute_masked_cross_entropy(logits, examples.label)
        return StepOutput(loss, logits, examples.label)
