import os
import struct
import subprocess
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest

from uav_detection.errors import UavDetectionError
from uav_detection.io.encodings import ENCODINGS, decode_compressed, decode_pixels

RED = [0, 0, 255]
Y, U, V = 81, 90, 240  # red, by BT.601
BAYER = ("rggb", "bggr", "gbrg", "grbg")


def decode(rows, encoding, width, height=None, padding=0, order="<"):
    """`rows` holds samples. Padding is filled with a value that would show."""
    rows = np.asarray(rows)
    rows = rows.astype(f"{order}u2" if "16" in encoding else np.uint8).reshape(len(rows), -1)
    rows = np.pad(rows.view(np.uint8), ((0, 0), (0, padding)), constant_values=99)
    return decode_pixels(
        rows.tobytes(), encoding, width, height or len(rows), rows.shape[1], order == ">"
    )


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize(
    ("encoding", "pixel", "bgr"),
    [
        ("bgr8", [1, 2, 3], [1, 2, 3]),
        ("8UC3", [1, 2, 3], [1, 2, 3]),
        ("rgb8", [1, 2, 3], [3, 2, 1]),
        ("bgra8", [1, 2, 3, 4], [1, 2, 3]),
        ("rgba8", [1, 2, 3, 4], [3, 2, 1]),
        ("mono8", [7], [7, 7, 7]),
        ("8UC1", [7], [7, 7, 7]),
        ("bgr16", [257, 514, 65535], [1, 2, 255]),
        ("rgb16", [257, 514, 65535], [255, 2, 1]),
        ("rgba16", [0, 2048, 4095, 65535], [255, 128, 0]),  # 12 bits
        ("bgra16", [0, 512, 1023, 0], [0, 128, 255]),  # 10 bits
    ],
)
def test_packed_pixels_and_padded_rows(encoding, pixel, bgr, padding):
    for order in "<>":
        assert decode([pixel * 5] * 2, encoding, 5, 2, padding, order).tolist() == [[bgr] * 5] * 2


def test_a_width_of_5_with_a_step_of_16_does_not_shear():
    pixels = np.arange(45).reshape(3, 5, 3)
    assert decode(pixels, "bgr8", 5, padding=1).tolist() == pixels.tolist()


@pytest.mark.parametrize("padding", [0, 2])
@pytest.mark.parametrize(
    ("encoding", "rows", "height"),
    [
        *((name, [[U, Y, V, Y] * 2] * 2, 2) for name in ("yuv422", "uyvy")),
        *((name, [[Y, U, Y, V] * 2] * 2, 2) for name in ("yuv422_yuy2", "yuyv")),
        ("nv12", [[Y] * 4] * 4 + [[U, V] * 2] * 2, 4),
        ("nv21", [[Y] * 4] * 4 + [[V, U] * 2] * 2, 4),
    ],
)
def test_red_in_yuv(encoding, rows, height, padding):
    assert decode(rows, encoding, 4, height, padding).tolist() == [[[0, 0, 254]] * 4] * height


@pytest.mark.parametrize(("stride", "step"), [(4, 4), (6, 6), (4, 12)])
def test_nv24_keeps_each_pixels_colour(stride, step):
    luma, chroma = np.full((4, stride), Y, np.uint8), np.full((4, stride, 2), (U, V), np.uint8)
    luma[1, 2], chroma[1, 2] = 235, 128
    expected = np.full((4, 4, 3), (0, 0, 254))
    expected[1, 2] = 255
    assert (
        decode_pixels(luma.tobytes() + chroma.tobytes(), "nv24", 4, 4, step).tolist()
        == expected.tolist()
    )


def test_nv12_whose_step_is_its_size_over_its_height():
    assert (
        decode_pixels(bytes([Y] * 16 + [U, V] * 4), "nv12", 4, 4, 6).tolist()
        == [[[0, 0, 254]] * 4] * 4
    )


@pytest.mark.parametrize("pattern", BAYER)
@pytest.mark.parametrize(("bits", "full"), [(8, 255), (16, 65535), (16, 4095)])
def test_red_in_bayer(pattern, bits, full):
    mosaic = np.tile(np.reshape([full * (colour == "r") for colour in pattern], (2, 2)), (2, 2))
    assert decode(mosaic, f"bayer_{pattern}{bits}", 4).tolist() == [[RED] * 4] * 4


@pytest.mark.parametrize("encoding", ["mono16", "16UC1"])
@pytest.mark.parametrize("order", "<>")
def test_a_narrow_16_bit_range_gets_full_contrast(encoding, order):
    frame = decode([[7000, 7200], [7600, 8000]], encoding, 2, order=order)
    assert frame[..., 0].tolist() == frame[..., 2].tolist() == [[0, 51], [153, 255]]


def test_dead_and_hot_pixels_do_not_flatten_a_thermal_image():
    ramp = np.tile(np.linspace(7000, 8000, 256).round(), (64, 1))
    ramp[0, :2] = 0, 65535
    frame = decode(ramp, "mono16", 256)[..., 0]
    assert frame[0, :2].tolist() == [0, 255]
    assert frame[1].tolist() == list(range(256))


def compressed(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


@pytest.mark.parametrize(
    ("format_text", "pixel", "bgr"),
    [
        ("", [1, 2, 3], [1, 2, 3]),
        ("png", [1, 2, 3, 4], [1, 2, 3]),
        ("rgb8; png compressed bgr8", [1, 2, 3], [1, 2, 3]),
        ("rgb8; png compressed rgb8", [1, 2, 3], [3, 2, 1]),
        ("rgb8; tiff compressed ", [1, 2, 3], [3, 2, 1]),
        ("rgba8; png compressed", [1, 2, 3, 255], [3, 2, 1]),
        ("bgr8; tiff compressed ", [1, 2, 3], [1, 2, 3]),
        ("rgb8; png", [1, 2, 3], [1, 2, 3]),
        ("mono8; png compressed ", [7], [7, 7, 7]),
    ],
)
def test_compressed_channel_order_is_the_payloads(format_text, pixel, bgr):
    payload = compressed(".png", np.full((2, 3, len(pixel)), pixel, np.uint8))
    assert decode_compressed(payload, format_text).tolist() == [[bgr] * 3] * 2


def test_compressed_jpeg_bayer_and_thermal():
    jpeg = compressed(".jpg", np.full((8, 8, 3), RED, np.uint8))
    assert decode_compressed(jpeg, "rgb8; jpeg compressed bgr8").tolist() == [[[0, 0, 254]] * 8] * 8
    mosaic = compressed(".png", np.tile(np.uint8([[255, 0], [0, 0]]), (2, 2)))
    assert decode_compressed(mosaic, "bayer_rggb8; png compressed ").tolist() == [[RED] * 4] * 4
    thermal = compressed(".png", np.uint16([[7000, 8000]]))
    assert decode_compressed(thermal, "mono16; png compressed ")[..., 0].tolist() == [[0, 255]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("64FC2", 2, 2, 8), "not one of"),
        (("bgr8", 0, 0, 0), "empty"),
        (("bgr8", 2, 2, 5), "cannot hold"),
        (("nv12", 4, 2, 2), "cannot hold"),
        (("bgr8", 2, 3, 6), "do not fit"),
        (("nv24", 4, 2, 4), "do not fit"),
        (("yuyv", 3, 2, 6), "cannot be 3x2"),
        (("nv12", 2, 3, 2), "cannot be 2x3"),
        (("mono8", 10001, 10000, 10001), "limit of 100 megapixels"),
    ],
)
def test_broken_frames_name_the_cause(arguments, message):
    with pytest.raises(UavDetectionError, match=message):
        decode_pixels(bytes(16), *arguments)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_broken_compressed_frames_name_the_cause(scene, suffix):
    payload = compressed(suffix, scene.frame)
    for length in (0, 20, len(payload) // 2):
        with pytest.raises(UavDetectionError, match="cut off|damaged"):
            decode_compressed(payload[:length], "")
    with pytest.raises(UavDetectionError, match="distances"):
        decode_compressed(payload, "16UC1; compressedDepth png")


def test_a_huge_compressed_frame_is_refused_from_its_header():
    jpeg = bytearray(compressed(".jpg", np.zeros((8, 8, 3), np.uint8)))
    size = jpeg.index(b"\xff\xc0") + 5
    jpeg[size : size + 4] = struct.pack(">HH", 10000, 10001)
    tracemalloc.start()
    with pytest.raises(UavDetectionError, match="10001x10000.*100 megapixels"):
        decode_compressed(jpeg, "jpeg")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_header_gives_a_frame_of_its_size_or_a_message(encoding):
    random, frames = np.random.default_rng(0), 0
    for width, height, step, length in random.integers(
        [0, 0, 0, 0], [7, 7, 50, 400], (200, 4)
    ).tolist():
        try:
            frame = decode_pixels(random.bytes(length), encoding, width, height, step)
        except UavDetectionError:
            continue
        assert (frame.shape, frame.dtype) == ((height, width, 3), np.uint8)
        frames += 1
    assert frames > 5


def test_pixels_equal_cv_bridges(tmp_path):
    """It is built for the system's Python and NumPy, so it runs in a process of its own."""
    python = "/usr/bin/python3"
    present = (
        Path(python).exists() and not subprocess.run([python, "-c", "import cv_bridge"]).returncode
    )
    if not present and not os.environ.get("UAV_DETECTION_REQUIRE_CV_BRIDGE"):
        pytest.skip("cv_bridge is not installed")
    channels = {
        "bgr": 3,
        "rgb": 3,
        "bgra": 4,
        "rgba": 4,
        "mono": 1,
        **{f"bayer_{name}": 1 for name in BAYER},
    }
    random = np.random.default_rng(0)
    samples = {
        f"{name}8": random.integers(256, size=(6, 8, n), dtype=np.uint8)
        for name, n in channels.items()
    }
    samples["yuv422"] = random.integers(256, size=(6, 8, 2), dtype=np.uint8)
    for name in ("bgr", "rgb", "bgra", "rgba", "mono"):
        samples[f"{name}16"] = random.integers(65536, size=(6, 8, channels[name]), dtype=np.uint16)
    np.savez(tmp_path / "in.npz", **samples)
    program = """
import types, cv_bridge, numpy
def converted(encoding, pixels):
    message = types.SimpleNamespace(
        encoding=encoding, height=6, width=8, step=pixels[0].nbytes, is_bigendian=0,
        data=pixels.tobytes())
    return cv_bridge.CvBridge().imgmsg_to_cv2(message, "bgr8")
samples = numpy.load("in.npz")
numpy.savez("out.npz", **{name: converted(name, samples[name]) for name in samples})
"""
    subprocess.run([python, "-c", program], cwd=tmp_path, check=True)
    for encoding, theirs in np.load(tmp_path / "out.npz").items():
        np.testing.assert_array_equal(decode(samples[encoding], encoding, 8), theirs, encoding)
