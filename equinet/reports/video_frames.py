"""The images of the prediction report: a card per head, and previews of timeline samples."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from equinet.anatomy.head import Head
from equinet.geometry.arrays import ImageArray
from equinet.io.image import ImagePyramid
from equinet.io.video import UnreadableVideoError, read_frames_at
from equinet.io.video_decoding import FramePosition
from equinet.reports.head_crops import HeadCropUrls, HeadCropWriter
from equinet.reports.images import ImageWriter
from equinet.results.head_prediction import HeadPrediction
from equinet.results.prediction import Prediction
from equinet.storage.model_directory import ModelDirectory
from equinet.video.timeline import TimelineSample
from equinet.visualization.overlay import draw_head_boxes, draw_label_comparison

_FULL_IMAGE_SIZE_PX = 640


@dataclass(frozen=True)
class HeadCard:
    """One head in the report, with its crops and grades. `anchor` is the card's HTML id."""

    title: str
    anchor: str
    source_path: str
    crop_urls: HeadCropUrls
    head_prediction: HeadPrediction

    @property
    def measurements(self) -> dict[str, float]:
        """The finite measurements, by display name."""
        return {
            name.replace("_", " "): value
            for name, value in asdict(self.head_prediction.measurements).items()
            if np.isfinite(value)
        }

    @property
    def sorted_grades(self) -> list[int]:
        """The grades in descending order, without the withheld items."""
        grades = [grade for grade in self.head_prediction.grades.values() if grade is not None]
        return sorted(grades, reverse=True)


@dataclass(frozen=True)
class SamplePreview:
    """The images that the viewer shows for a timeline sample, and the sample's card if any."""

    image_urls: list[str]
    card: HeadCard | None = None


class _DryRunImageWriter(ImageWriter):
    """Returns URLs without writing, for images that an interrupted run already wrote."""

    def write_image(self, file_name: str, content: ImageArray | bytes) -> str:
        return self.get_url(file_name)


class ReportGallery:
    """Writes the report's images to `image_directory`, and keeps their URLs.

    A still image's crops are written as it is graded. Video frames are selected and decoded again
    after the run, once the timelines are known.

    Attributes:
        cards: The cards of heads in still images, followed by those from `add_frames`.
        full_image_urls: By source path, the uncropped image to show for a file with a failure.
    """

    def __init__(self, model: ModelDirectory, image_directory: Path) -> None:
        self.cards: list[HeadCard] = []
        self.full_image_urls: dict[str, str] = {}
        self._scheme = model.scheme
        self._image_writer = ImageWriter(image_directory)
        self._crop_writer = HeadCropWriter(self._image_writer, model.scale, draw_overlay=True)
        self._dry_run_crop_writer = replace(
            self._crop_writer, image_writer=_DryRunImageWriter(image_directory)
        )
        self._cards_by_image: dict[str, list[HeadCard]] = {}
        self._frame_previews: dict[TimelineSample, SamplePreview] = {}

    def add_image_prediction(
        self,
        prediction: Prediction,
        image: ImagePyramid | None,
        titles: Sequence[str],
        write_full_image: bool,
    ) -> None:
        """Add a card for each head of a still image.

        Args:
            prediction: The prediction for a readable image.
            image: The decoded image, or None if an interrupted run already wrote its crops.
            titles: One card title per head.
            write_full_image: Whether to also write the uncropped image, with the head boxes.
        """
        assert prediction.source
        if image:
            crop_writer, image = self._crop_writer, image.get_decoded_level()
        else:
            crop_writer, image = self._dry_run_crop_writer, prediction.source.create_blank_image()
        self._cards_by_image[prediction.image] = [
            self._add_card(crop_writer, title, prediction.image, image, head)
            for title, head in zip(titles, prediction.heads, strict=True)
        ]
        if write_full_image:
            full_image = draw_head_boxes(image, prediction.heads, _FULL_IMAGE_SIZE_PX)
            file_name = f"photo{len(self.full_image_urls)}.jpg"
            url = crop_writer.image_writer.write_image(file_name, full_image)
            self.full_image_urls[prediction.image] = url

    def add_frames(
        self, samples: Iterable[TimelineSample], card_titles: Mapping[TimelineSample, str]
    ) -> None:
        """Decode the video frames of `samples` and write their previews.

        Args:
            samples: Still images are ignored, and so are videos that are no longer readable.
            card_titles: The samples that also get a card, with its title.
        """
        samples_by_video: dict[Path, dict[FramePosition, list[TimelineSample]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for sample in dict.fromkeys(samples):
            source = sample.prediction.source
            if source and source.position:
                samples_by_video[sample.recording.file.path][source.position].append(sample)
        for video_path, samples_by_position in samples_by_video.items():
            with suppress(UnreadableVideoError):
                for position, frame in read_frames_at(video_path, samples_by_position):
                    for sample in samples_by_position[position]:
                        preview = self._write_frame_preview(sample, frame, card_titles.get(sample))
                        self._frame_previews[sample] = preview

    def get_preview(self, sample: TimelineSample) -> SamplePreview:
        """Return the preview of `sample`. It has no images if the source was unreadable."""
        prediction = sample.prediction
        if prediction.time_s is not None:
            return self._frame_previews.get(sample, SamplePreview([]))
        if sample.head:
            card = self._cards_by_image[prediction.image][prediction.heads.index(sample.head)]
            return SamplePreview([card.crop_urls.head_url], card)
        return SamplePreview([self.full_image_urls[prediction.image]] if prediction.source else [])

    def _write_frame_preview(
        self, sample: TimelineSample, frame: ImagePyramid, card_title: str | None
    ) -> SamplePreview:
        head = sample.head
        file_stem = f"frame{len(self._frame_previews)}"
        outlined_heads = [head] if head else sample.prediction.heads
        full_image = draw_head_boxes(frame, outlined_heads, _FULL_IMAGE_SIZE_PX)
        frame_url = self._image_writer.write_image(f"{file_stem}.jpg", full_image)
        if not head:
            return SamplePreview([frame_url])
        if card_title:
            card = self._add_card(
                self._crop_writer, card_title, sample.prediction.image, frame, head
            )
            return SamplePreview([frame_url, card.crop_urls.head_url], card)
        head_crop = draw_label_comparison(frame, Head(), head.head)
        head_url = self._image_writer.write_image(f"{file_stem}_head.jpg", head_crop)
        return SamplePreview([frame_url, head_url])

    def _add_card(
        self,
        crop_writer: HeadCropWriter,
        title: str,
        source_path: str,
        image: ImagePyramid,
        head_prediction: HeadPrediction,
    ) -> HeadCard:
        anchor = f"head{len(self.cards)}"
        crop_urls = crop_writer.write_crops(anchor, image, head_prediction.head, self._scheme)
        card = HeadCard(title, anchor, source_path, crop_urls, head_prediction)
        self.cards.append(card)
        return card
