"""Notes about image files with several pages or frames, of which only one is read."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from equinet.io.image import IMAGE_SUFFIXES
from equinet.io.image_decoding import count_images
from equinet.io.skipped import format_list

# A JPEG's second image is a preview or a gain map, and BMP has none.
_MULTI_IMAGE_SUFFIXES = IMAGE_SUFFIXES - {".jpg", ".jpeg", ".jpe", ".jfif", ".bmp"}


def describe_extra_images(source: Path | Image.Image) -> str:
    """Return a note that counts the images of `source`, or "" if it has only one."""
    if isinstance(source, Path) and source.suffix.lower() not in _MULTI_IMAGE_SUFFIXES:
        return ""
    image_count = count_images(source)
    return f"only 1 of its {image_count} pages or frames is read" if image_count > 1 else ""


def summarize_extra_images(paths: Iterable[Path]) -> list[str]:
    """Return one note that counts the multi-image files among `paths`, or none if there is none."""
    descriptions = [f"{path} ({note})" for path in paths if (note := describe_extra_images(path))]
    if not descriptions:
        return []
    subject = "1 file holds" if len(descriptions) == 1 else f"{len(descriptions)} files hold"
    return [
        f"{subject} several images: {format_list(descriptions)}. To use the others, save each as a "
        "file of its own."
    ]
