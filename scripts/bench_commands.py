"""Measure each command's time and peak memory on two synthetic datasets, one ten times larger."""

import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from equinet.data.synthetic.dataset import write_synthetic_dataset
from equinet.reports.tables import Table
from scripts.timing import add_case_argument, measure_command, write_panning_video

_DATASET_SEED = 2020  # No test or hyperparameter search uses this seed.
_IMAGES_PER_VIDEO_SECOND = 10  # Scales the duration of the video with the size of the dataset.
_TRAIN = "equinet train --data DATA --config fast --split.folds 0 --split.test 0 --out OUT"
_TRAIN_PAIN = f"{_TRAIN} --stages [pain] --pain.labelled_landmarks true"
_TRAIN_LANDMARK_BASELINE = f"{_TRAIN} --stages [landmarks] --landmarks.donkify 0"
_TWO_EPOCHS = "--detector.network.epochs 2 --landmarks.network.epochs 2"
_COMMAND_BY_CASE = {
    "check": "equinet check DATA",
    "check --out": "equinet check DATA --out OUT",
    "export": "equinet export DATA --out EXPORT",
    "import COCO": "equinet import EXPORT/coco.json --out OUT",
    "import Label Studio": "equinet import EXPORT/label_studio.json --out OUT",
    "train detector, 2 epochs": f"{_TRAIN} --stages [detector] {_TWO_EPOCHS}",
    "train landmarks, 2 epochs": f"{_TRAIN} --stages [landmarks] {_TWO_EPOCHS}",
    "train pose": f"{_TRAIN} --stages [pose]",
    "train pain": f"{_TRAIN_PAIN} --pain.method deep",
    "baseline HOG-SVM": f"{_TRAIN} --stages [pose] --pose.method hog_svm",
    **{
        f"baseline {method}": f"{_TRAIN_LANDMARK_BASELINE} --landmarks.method {method}"
        for method in ("mean_shape", "asm", "sdm", "ert")
    },
    "baseline SVR without VGG16": (
        f"{_TRAIN_PAIN} --pain.method svr --pain.svr.descriptors [hog,lbp,sift]"
    ),
    "baseline ARFAP": f"{_TRAIN_PAIN} --pain.method arfap --scale arfap",
    "evaluate": "equinet evaluate --data DATA --out OUT",
    "predict": "equinet predict DATA --out OUT",
    "predict --report --overlays": "equinet predict DATA --report --overlays --out OUT",
    "Pipeline.predict": "api-predict DATA",
    "practice": "equinet practice DATA --out OUT",
    "predict video": "equinet predict clip.mp4 --out OUT",
    "predict video --report --overlays": "equinet predict clip.mp4 --report --overlays --out OUT",
    "Pipeline.predict video": "api-predict clip.mp4",
}


def _write_inputs(working_directory: Path, image_count: int, include_video: bool) -> None:
    """Write the dataset `DATA` and, if `include_video` is set, `clip.mp4`."""
    dataset_directory = working_directory / "DATA"
    write_synthetic_dataset(
        dataset_directory, horse_count=image_count // 2, donkey_count=0, seed=_DATASET_SEED
    )
    if include_video:
        write_panning_video(
            working_directory / "clip.mp4",
            dataset_directory / "images/horse_0_0.jpg",
            duration_s=image_count / _IMAGES_PER_VIDEO_SECOND,
        )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=40, help="image count of the smaller dataset")
    add_case_argument(parser, _COMMAND_BY_CASE)
    arguments = parser.parse_args()

    header = [""]
    row_by_case = {case: [case] for case in arguments.only}
    include_video = any("video" in case for case in row_by_case)
    for image_count in (arguments.photos, 10 * arguments.photos):
        video_duration_s = image_count / _IMAGES_PER_VIDEO_SECOND
        header.append(f"{image_count} photos, or {video_duration_s:g} s of video")
        with tempfile.TemporaryDirectory() as temporary_directory:
            working_directory = Path(temporary_directory)
            _write_inputs(working_directory, image_count, include_video)
            for case, row in row_by_case.items():
                usage = measure_command(_COMMAND_BY_CASE[case], working_directory)
                row.append(str(usage))
                print(f"{case}, {image_count}: {usage}", file=sys.stderr)
    print(Table("", header, list(row_by_case.values())).to_markdown())


if __name__ == "__main__":
    main()
