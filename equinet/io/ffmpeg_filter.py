"""Applying FFmpeg filters to video frames."""

from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import av


class FilterGraph:
    """A linear chain of FFmpeg filters.

    Args:
        template: A frame with the size and pixel format that every input frame must have.
        filters: The name and option string of each filter, in order.
    """

    def __init__(self, template: av.VideoFrame, *filters: tuple[str, str]) -> None:
        from av.filter import Graph

        self._graph = graph = Graph()
        source = graph.add_buffer(template, time_base=template.time_base or Fraction(1))
        nodes = [graph.add(name, options) for name, options in filters]
        graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()

    def process_frame(self, frame: av.VideoFrame | None) -> list[av.VideoFrame]:
        """Push `frame`, or None to flush, and return the output frames that are available."""
        self._graph.vpush(frame)
        output_frames = []
        with suppress(BlockingIOError, EOFError):
            while True:
                output_frames.append(self._graph.vpull())
        return output_frames
