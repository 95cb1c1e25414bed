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
from uav_detection.io.images import decode_file

MAX_MEGAPIXELS = 100
_OUTLIER_SHARE = 0.001  # at each end of a 16-bit range, such as a sensor's dead and hot pixels
_RANGE_SAMPLES = 2**16


class _Layout(NamedTuple):
    channels: int
    conversion: int | None  # to BGR
    sample_bytes: int = 1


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
        f"{name}{bits}": layout._replace(sample_bytes=bits // 8)
        for name, layout in _CHANNEL_ORDERS.items()
        for bits in (8, 16)
    },
    **{
        f"{bits}UC{channels}": _CHANNEL_ORDERS[name]._replace(sample_bytes=bits // 8)
        for channels, name in _UNNAMED.items()
        for bits in (8, 16)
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


def _to_8_bits(pixels: NDArray[Any], layout: _Layout) -> NDArray[Any]:
    """Scaling by 255/65535 would flatten a thermal image, and blacken a 10 or 12-bit one."""
    pixels = pixels.astype(np.uint16, copy=False)  # also puts the bytes in this machine's order
    skip = int((pixels.shape[0] * pixels.shape[1] / _RANGE_SAMPLES) ** 0.5) | 1
    samples = np.sort(pixels[::skip, ::skip, :3], axis=None)
    outliers = int(samples.size * _OUTLIER_SHARE)
    low, high = int(samples[outliers]), int(samples[-1 - outliers])
    if layout.conversion != cv2.COLOR_GRAY2BGR:
        low, high = 0, next(2**bits - 1 for bits in (10, 12, 14, 16) if high < 2**bits)
    elif not 0 < high - low < 2**15:
        low, high = 0, 2**16 - 1
    scale = 255 / (high - low)
    return np.asarray(cv2.convertScaleAbs(np.maximum(pixels, low), alpha=scale, beta=-low * scale))


def _to_bgr(pixels: NDArray[Any], layout: _Layout) -> Pixels:
    if layout.sample_bytes == 2:
        pixels = _to_8_bits(pixels, layout)
    if layout.conversion is not None:
        pixels = cv2.cvtColor(pixels, layout.conversion)
    return pixels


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
    data: Any, encoding: str, width: int, height: int, step: int, big_endian: bool = False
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
    rows = _rows(data, height, step, width * layout.channels * layout.sample_bytes)
    if layout.sample_bytes == 2:
        rows = np.ascontiguousarray(rows).view(">u2" if big_endian else "<u2")
    return _to_bgr(rows.reshape(height, width, layout.channels), layout)


def _stated_size(encoded: bytes) -> tuple[int, int]:
    # Pillow is slow to import, and most commands never get here.
    from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

    for header in (
        JpegImagePlugin.JpegImageFile,
        PngImagePlugin.PngImageFile,
        TiffImagePlugin.TiffImageFile,
        BmpImagePlugin.BmpImageFile,
    ):
        try:
            return header(io.BytesIO(encoded)).size
        except (SyntaxError, OSError, ValueError):  # Pillow's words for "not mine" and "cut off"
            continue
    raise UavDetectionError("The compressed image is cut off, or is no JPEG, PNG, TIFF or BMP.")


def decode_compressed(data: Any, format_text: str) -> Pixels:
    """`format_text` reads like "rgb8; jpeg compressed bgr8": source, codec, and payload order."""
    if "compressedDepth" in format_text:
        raise UavDetectionError("A compressedDepth image holds distances, not a picture.")
    encoded = bytes(data)
    _check_size(*_stated_size(encoded))
    pixels = np.atleast_3d(decode_file(encoded, "The compressed image", cv2.IMREAD_UNCHANGED))
    if pixels.dtype not in (np.uint8, np.uint16) or pixels.shape[2] not in _UNNAMED:
        raise UavDetectionError(f"A compressed image of {pixels.dtype} samples is no picture.")
    order = _UNNAMED[pixels.shape[2]]
    if order == "mono" and format_text[:10] in _CHANNEL_ORDERS:  # still a Bayer mosaic
        order = format_text[:10]
    elif "compressed rgb" in format_text:
        order = order.replace("bgr", "rgb")
    return _to_bgr(pixels, _PACKED[f"{order}{pixels.itemsize * 8}"])


def decode_image(message: Any) -> Pixels:
    """An Image or a CompressedImage, as rclpy or a bag reader gives it."""
    if hasattr(message, "format"):
        return decode_compressed(message.data, message.format)
    size = message.width, message.height, message.step
    return decode_pixels(message.data, message.encoding, *size, bool(message.is_bigendian))


def decode_frame(message: Any, received: int, origin: Origin) -> Frame:
    stamp, frame_id = header_of(message)
    return Frame(decode_image(message), stamp, received, origin, frame_id)
