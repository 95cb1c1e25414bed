"""From ROS's Image and CompressedImage to BGR frames. Live topics and bags both come here."""

from __future__ import annotations

import io
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.core.frame import Frame, Origin, Pixels
from uav_detection.errors import UavDetectionError
from uav_detection.io.bags.message_types import header_of
from uav_detection.io.bit_depth import Exposure, to_8_bits
from uav_detection.io.exif import open_header
from uav_detection.io.images import decode_file

MAX_MEGAPIXELS = 100


class _Layout(NamedTuple):
    channels: int
    conversion: int | None  # to BGR
    sample: str = "u1"  # as NumPy names the type


_CHANNEL_ORDERS = {
    "bgr": _Layout(3, None),
    "rgb": _Layout(3, cv2.COLOR_RGB2BGR),
    "bgra": _Layout(4, cv2.COLOR_BGRA2BGR),
    "rgba": _Layout(4, cv2.COLOR_RGBA2BGR),
    "mono": _Layout(1, cv2.COLOR_GRAY2BGR),
    # OpenCV names a Bayer pattern by its second row.
    "bayer_rggb": _Layout(1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": _Layout(1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": _Layout(1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": _Layout(1, cv2.COLOR_BayerGB2BGR),
}
_UNNAMED = {1: "mono", 3: "bgr", 4: "bgra"}  # by channel count, in OpenCV's order
_PACKED = {
    **{
        f"{name}{bits}": layout._replace(sample=f"u{bits // 8}")
        for name, layout in _CHANNEL_ORDERS.items()
        for bits in (8, 16)
    },
    **{
        f"{depth}C{channels}": _CHANNEL_ORDERS[name]._replace(sample=sample)
        for channels, name in _UNNAMED.items()
        for depth, sample in {"8U": "u1", "16U": "u2", "16S": "i2", "32F": "f4"}.items()
    },
    **dict.fromkeys(("yuv422", "uyvy"), _Layout(2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), _Layout(2, cv2.COLOR_YUV2BGR_YUY2)),
}
# A plane of luma and one of interleaved chroma: their size together, in half luma planes.
_PLANAR_HALVES = {"nv12": 3, "nv21": 3, "nv24": 6}
ENCODINGS = (*_PACKED, *_PLANAR_HALVES)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_MEGAPIXELS * 10**6:
        raise UavDetectionError(
            f"A {width}x{height} image is over the limit of {MAX_MEGAPIXELS} megapixels."
        )
    if width * height < 2:
        raise UavDetectionError(f"The image is empty or a single pixel: {width}x{height}.")


def _rows(data: Any, count: int, step: int, used: int) -> NDArray[np.uint8]:
    """The first `used` bytes of each row, without a copy."""
    if step < used:
        raise UavDetectionError(f"A step of {step} bytes cannot hold a row of {used} bytes.")
    if len(data) < count * step:
        raise UavDetectionError(f"{count} rows of {step} bytes do not fit in {len(data)} bytes.")
    return np.frombuffer(data, np.uint8, count * step).reshape(count, step)[:, :used]


def _to_bgr(pixels: NDArray[Any], layout: _Layout, exposure: Exposure | None) -> Pixels:
    pixels = to_8_bits(pixels, layout.conversion == cv2.COLOR_GRAY2BGR, exposure)
    if layout.conversion is None:
        return pixels
    return cast(Pixels, cv2.cvtColor(pixels, layout.conversion))


def _decode_planar(data: Any, encoding: str, width: int, height: int, step: int) -> Pixels:
    halves = _PLANAR_HALVES[encoding]
    # Drivers disagree on whether `step` is a luma row, or all the data divided by the height.
    if len(data) == step * height and step * 2 % halves == 0 and step * 2 // halves >= width:
        step = step * 2 // halves
    rows = _rows(data, height * halves // 2, step, max(width, step))
    if encoding != "nv24":
        conversion = cv2.COLOR_YUV2BGR_NV12 if encoding == "nv12" else cv2.COLOR_YUV2BGR_NV21
        return cast(Pixels, cv2.cvtColor(rows[:, :width], conversion))
    # OpenCV has no NV24. As YUYV of twice the width, it gets the same matrix as the others.
    luma, chroma = rows[:height, :width], rows[height:].reshape(height, step, 2)[:, :width]
    doubled = np.stack([luma.repeat(2, axis=1), chroma.reshape(height, -1)], axis=-1)
    return np.ascontiguousarray(cv2.cvtColor(doubled, cv2.COLOR_YUV2BGR_YUY2)[:, ::2], np.uint8)


def decode_pixels(
    data: Any,
    encoding: str,
    width: int,
    height: int,
    step: int,
    big_endian: bool = False,
    exposure: Exposure | None = None,
) -> Pixels:
    """`data` is any buffer whose rows start `step` bytes apart."""
    _check_size(width, height)
    if encoding not in ENCODINGS:
        raise UavDetectionError(f"Encoding {encoding[:40]!r} is not one of {', '.join(ENCODINGS)}.")
    layout, shares_rows = _PACKED.get(encoding), encoding in ("nv12", "nv21")
    shares_columns = shares_rows or (layout and layout.channels == 2)
    if (shares_columns and width % 2) or (shares_rows and height % 2):
        raise UavDetectionError(
            f"{encoding} pairs up its pixels, so it cannot be {width}x{height}."
        )
    if layout is None:
        return _decode_planar(data, encoding, width, height, step)
    sample = np.dtype((">" if big_endian else "<") + layout.sample)
    rows = _rows(data, height, step, width * layout.channels * sample.itemsize)
    if sample.itemsize > 1:
        rows = np.ascontiguousarray(rows).view(sample)
    return _to_bgr(rows.reshape(height, width, layout.channels), layout, exposure)


def _payload_order(format_text: str, channels: int) -> str:
    """`format_text` reads like "rgb8; jpeg compressed bgr8": source, codec, and payload order.

    Where it ends at "compressed", as TIFF's does, the samples were stored in the source's order.
    """
    source, _, codec = format_text.strip().partition(";")
    order = _UNNAMED[channels]
    if order == "mono":
        return source[:10] if source.startswith("bayer") and source in _PACKED else order
    _, compressed, payload = codec.partition("compressed")
    is_rgb = compressed and (payload.strip() or source).startswith("rgb")
    return order.replace("bgr", "rgb") if is_rgb else order


def decode_compressed(data: Any, format_text: str, exposure: Exposure | None = None) -> Pixels:
    if "compressedDepth" in format_text:
        raise UavDetectionError("A compressedDepth image holds distances, not a picture.")
    encoded = bytes(data)
    if not (header := open_header(io.BytesIO(encoded))):
        raise UavDetectionError(
            "The compressed image is cut off, or is no JPEG, PNG, TIFF, BMP or WebP."
        )
    _check_size(*header.size)
    pixels = np.atleast_3d(decode_file(encoded, "The compressed image", cv2.IMREAD_UNCHANGED))
    if pixels.shape[2] not in _UNNAMED:
        raise UavDetectionError(f"A compressed image of {pixels.shape[2]} channels is no picture.")
    return _to_bgr(pixels, _CHANNEL_ORDERS[_payload_order(format_text, pixels.shape[2])], exposure)


def decode_image(message: Any, exposure: Exposure | None = None) -> Pixels:
    """An Image or a CompressedImage, as rclpy or a bag reader gives it."""
    if hasattr(message, "format"):
        return decode_compressed(message.data, message.format, exposure)
    size = message.width, message.height, message.step
    return decode_pixels(
        message.data, message.encoding, *size, bool(message.is_bigendian), exposure
    )


def decode_frame(message: Any, received: int, origin: Origin, exposure: Exposure) -> Frame:
    stamp, frame_id = header_of(message)
    return Frame(decode_image(message, exposure), stamp, received, origin, frame_id)
