"""Encodes the frames that arrive, each at its own time, so that an idle page costs nothing."""

import tempfile
from fractions import Fraction
from typing import IO

import av
import av.filter
from av.video.frame import PictureType

WIDTH, HEIGHT = 1280, 720
_MILLISECONDS = Fraction(1, 1000)


class Video:
    """Not for use by two threads at once."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._container = av.open(self._file, "w", format="mp4")
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "26", "g": "50", "threads": "1"}
        self._stream = self._container.add_stream("libx264", rate=5, options=options)
        self._stream.width, self._stream.height, self._stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        self._stream.time_base = self._stream.codec_context.time_base = _MILLISECONDS
        self._decoder = av.CodecContext.create("mjpeg", "r")
        self._fitter: tuple[object, av.filter.Graph] | None = None
        self._png = b""
        self._picture: av.VideoFrame | None = None
        self._last_time = -1

    def add(self, jpeg: bytes, seconds: float) -> None:
        (self._picture,) = self._decoder.decode(av.Packet(jpeg))
        self._png = b""
        # The video starts when the recording does.
        self._encode(seconds if self._last_time >= 0 else 0)

    def screenshot(self) -> bytes:
        """The newest frame as PNG, or nothing if there is none yet."""
        if self._picture and not self._png:
            encoder = av.CodecContext.create("png", "w")
            encoder.width, encoder.height, encoder.pix_fmt = (
                self._picture.width,
                self._picture.height,
                "rgb24",
            )
            encoder.options = {"compression_level": "1", "pred": "up", "threads": "1"}
            packets = [*encoder.encode(self._picture.reformat(format="rgb24")), *encoder.encode(None)]
            self._png = b"".join(map(bytes, packets))
        return self._png

    def finish(self, seconds: float) -> IO[bytes]:
        if not self._picture:
            self._picture = av.VideoFrame(16, 9, "gray")
            self._picture.planes[0].update(b"\xff" * self._picture.planes[0].buffer_size)
            self._encode(0)
        self._encode(seconds)
        self._container.mux(self._stream.encode(None))
        self._container.close()
        self._file.seek(0)
        return self._file

    def close(self) -> None:
        self._container.close()
        self._file.close()

    def _encode(self, seconds: float) -> None:
        assert self._picture
        frame = self._fit(self._picture)
        self._last_time = max(self._last_time + 1, round(seconds * 1000))
        frame.pts, frame.time_base, frame.pict_type = self._last_time, _MILLISECONDS, PictureType.NONE
        self._container.mux(self._stream.encode(frame))

    def _fit(self, picture: av.VideoFrame) -> av.VideoFrame:
        """Letterbox, since tabs differ in size and a video cannot."""
        shape = (picture.width, picture.height, picture.format.name)
        if not self._fitter or self._fitter[0] != shape:
            graph = av.filter.Graph()
            graph.link_nodes(
                graph.add_buffer(
                    width=picture.width, height=picture.height, format=picture.format, time_base=_MILLISECONDS
                ),
                graph.add("scale", f"{WIDTH}:{HEIGHT}:force_original_aspect_ratio=decrease:out_range=tv"),
                graph.add("format", "yuv420p"),
                graph.add("pad", f"{WIDTH}:{HEIGHT}:-1:-1"),
                graph.add("buffersink"),
            ).configure()
            self._fitter = (shape, graph)
        self._fitter[1].vpush(picture)
        return self._fitter[1].vpull()
