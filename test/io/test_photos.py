import itertools
import random
from datetime import datetime, timezone

import cv2
import numpy as np
import pytest
from PIL import Image
from recordings import write_bag

from uav_detection.core.ordering import in_natural_order
from uav_detection.datasets.finding import read_split
from uav_detection.datasets.geometry import read_geometry
from uav_detection.errors import UavDetectionError
from uav_detection.io.encodings import decode_compressed, decode_pixels
from uav_detection.io.exif import spread_times
from uav_detection.io.images import read_image, write_image
from uav_detection.io.sources import open_source

NOON = int(datetime(2024, 5, 1, 12, tzinfo=timezone.utc).timestamp()) * 10**9
COLOUR = np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype=np.uint8)
RAMP = np.tile(np.arange(256), (4, 1))
GPS = {1: "N", 2: (52.0, 30.0, 1.5), 3: "W", 4: (1.0, 2.0, 3.25), 6: 120.5}


def photo(path, taken=None, fraction=None, zone=None, **options):
    exif, tags = Image.Exif(), {0x9003: taken, 0x9291: fraction, 0x9011: zone}
    exif[0x8769] = {tag: value for tag, value in tags.items() if value} or {0x8827: 100}
    exif.update({0x8825: GPS, 0x0112: 6, 0x0110: "FC6310"})
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(COLOUR).save(path, exif=exif.tobytes(), **options)
    return path


@pytest.mark.parametrize(
    "names",
    [
        "1.jpg 2.JPG 03.jpg 10.jpg 24.png",
        "frame1.jpg FRAME2.JPG frame10.jpg",
        "a.jpg a_2.jpg a_10.jpg b_1.jpg",
        "clip.5.png clip.15.png clip.25.png",
        "1700000000.05.png 1700000000.123.png 1700000000.2.png 1700000001.png",
        "cam1.2.jpg cam1.9.jpg cam1.10.jpg cam2.1.jpg",
        "run2/9.jpg run2/10.jpg run10/1.jpg",
    ],
)
def test_natural_order(names):
    for seed in range(5):
        shuffled = random.Random(seed).sample(names.split(), len(names.split()))
        assert in_natural_order(shuffled, str) == names.split()


def test_a_cameras_subfolders_are_read_in_order_and_keep_their_names_apart(tmp_path):
    names = ["99MEDIA/2.JPG", "99MEDIA/10.JPG", "100MEDIA/2.JPG"]
    for name in [*names, ".thumbnails/2.JPG", "drawn/99MEDIA_2.jpg"]:
        photo(tmp_path / name)
    source = open_source(tmp_path)
    assert [frame.origin.source for frame in source] == names
    assert source.stems() == ["99MEDIA_2", "99MEDIA_10", "100MEDIA_2"]


def test_a_folders_own_images_hide_only_their_copies(tmp_path):
    names = ["a.jpg", "b.jpg", "100MEDIA/a.jpg", "day2/c.jpg", "day3/a.jpg"]
    for name in [*names, "drawn/a.jpg", "drawn/b.jpg", "drawn/c.jpg"]:
        photo(tmp_path / name, f"2024:05:0{3 if 'day3' in name else 1} 12:00:00")
    assert [frame.origin.source for frame in open_source(tmp_path)] == names


def test_the_size_of_a_200_megapixel_photo_is_read(tmp_path):
    encoded = photo(tmp_path / "a.jpg").read_bytes()
    size = encoded.index(b"\xff\xc0") + 5
    (tmp_path / "a.jpg").write_bytes(encoded[:size] + b"\x30\x00\x40\x00" + encoded[size + 4 :])
    assert read_geometry(tmp_path / "a.jpg") == (12288, 16384, 6)


def test_a_card_of_videos_names_one(tmp_path):
    (tmp_path / "100MEDIA").mkdir()
    (tmp_path / "100MEDIA/DJI_0001.MP4").touch()
    with pytest.raises(UavDetectionError, match="Name a video .*DJI_0001.MP4"):
        open_source(tmp_path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_photos_carry_the_time_that_they_were_taken(tmp_path, suffix):
    photo(tmp_path / f"1{suffix}", "2024:05:01 12:00:00")
    photo(tmp_path / f"2{suffix}", "2024:05:01 12:00:02", "25 ")
    photo(tmp_path / f"3{suffix}", "2024:05:01 08:30:05", zone="-03:30")
    photo(tmp_path / f"4{suffix}", "0000:00:00 00:00:00")
    frames = list(open_source(tmp_path))
    assert [(frame.stamp - NOON) / 1e9 for frame in frames] == [0, 2.25, 5, 5.1]
    assert [frame.received / 1e9 for frame in frames] == [1, 1.1, 1.2, 1.3]


def test_photos_of_one_second_share_it_out():
    stamps = spread_times([NOON, NOON, NOON + 10**9, None, NOON + 9 * 10**9])
    assert [(stamp - NOON) / 1e9 for stamp in stamps] == [0, 0.5, 1, 1.5, 9]
    assert spread_times([NOON - 10**9, *[NOON] * 25])[-1] == NOON + 24 * 4 * 10**7
    assert spread_times([None, None]) == [10**9, 11 * 10**8]
    draw = random.Random(0)
    for _ in range(100):
        times = sorted(NOON + draw.randrange(20) * 10**8 for _ in range(draw.randrange(1, 30)))
        stamps = spread_times([draw.choice([time, time, None]) for time in times])
        assert len(stamps) == len(times)
        assert all(one < other for one, other in itertools.pairwise(stamps))


@pytest.mark.parametrize("given", [".jpg", ".tif"])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_a_drawn_photo_keeps_its_place_and_time_and_is_not_turned_twice(tmp_path, given, suffix):
    original = photo(tmp_path / f"a{given}", "2024:05:01 12:00:00")
    write_image(tmp_path / f"b{suffix}", read_image(original), original)
    with Image.open(tmp_path / f"b{suffix}") as drawn:
        assert drawn.getexif().get_ifd(0x8825) == GPS
        assert drawn.getexif()[0x0110] == "FC6310"
    (frame,) = open_source(tmp_path / f"b{suffix}")
    assert (frame.stamp, frame.pixels.shape) == (NOON, read_image(original).shape)


def test_a_drawn_photo_keeps_its_gimbal_angles(tmp_path):
    xmp = b'<x drone-dji:GimbalPitchDegree="-89.9" tiff:Orientation="%d"/>'
    write_image(tmp_path / "b.jpg", COLOUR, photo(tmp_path / "a.jpg", xmp=xmp % 6))
    assert xmp % 1 in (tmp_path / "b.jpg").read_bytes()


def as_file_and_topic(path, pixels, encoding):
    cv2.imwrite(str(path), pixels, [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (path.suffix == ".tif"))
    if pixels.dtype == np.int16:  # OpenCV 4.5 cannot write it
        Image.fromarray(pixels.view(np.uint16)).save(path, tiffinfo={339: 2})
    from_file = read_image(path)
    from_topic = decode_pixels(pixels.tobytes(), encoding, *pixels.shape[1::-1], pixels[0].nbytes)
    np.testing.assert_array_equal(from_file, from_topic)
    return from_file


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_colour_gives_the_8_bit_picture(tmp_path, suffix, bits):
    deep = (COLOUR * ((2**bits - 1) / 255)).round().astype(np.uint16)
    np.testing.assert_array_equal(as_file_and_topic(tmp_path / f"a{suffix}", deep, "bgr16"), COLOUR)


@pytest.mark.parametrize("white", [1, 255])
def test_float_colour_gives_the_8_bit_picture(tmp_path, white):
    deep = np.float32(COLOUR * (white / 255))
    np.testing.assert_array_equal(as_file_and_topic(tmp_path / "a.tif", deep, "32FC3"), COLOUR)


@pytest.mark.parametrize(
    ("name", "encoding", "samples"),
    [
        ("a.png", "mono16", np.uint16(RAMP * 4 + 7000)),
        ("a.tif", "mono16", np.uint16(RAMP * 16)),
        ("a.tif", "16SC1", np.int16(RAMP * 4 - 300)),
        ("a.tif", "32FC1", np.float32(RAMP / 8 - 10)),  # Celsius
        ("a.tif", "32FC1", np.float32(RAMP / 8 + 280)),  # Kelvin
    ],
)
def test_thermal_files_get_full_contrast(tmp_path, name, encoding, samples):
    frame = as_file_and_topic(tmp_path / name, samples, encoding)
    np.testing.assert_array_equal(frame, np.dstack([RAMP] * 3))
    np.testing.assert_array_equal(decode_compressed((tmp_path / name).read_bytes(), ""), frame)


@pytest.mark.parametrize("empty", [np.nan, -np.inf, -9999, -3.4e38, 0])
def test_empty_pixels_turn_black_and_do_not_flatten_the_rest(tmp_path, empty):
    samples = np.float32(RAMP / 8 + 280)
    samples[0] = empty
    frame = as_file_and_topic(tmp_path / "a.tif", samples, "32FC1")[..., 0]
    assert (frame[0].max(), frame[1].tolist()) == (0, RAMP[1].tolist())


@pytest.mark.parametrize(
    ("kind", "encoding", "full"), [(np.uint16, "mono16", 65535), (np.float32, "32FC1", 3.4e38)]
)
def test_a_saturated_area_does_not_flatten_the_rest(tmp_path, kind, encoding, full):
    samples = kind(RAMP * 4 + 7000)
    samples[0] = full
    frame = as_file_and_topic(tmp_path / "a.tif", samples, encoding)[..., 0]
    assert (frame[0].min(), frame[1].tolist()) == (255, RAMP[1].tolist())


def test_a_thermal_image_in_three_channels_gets_full_contrast(tmp_path):
    frame = as_file_and_topic(tmp_path / "a.png", np.uint16(np.dstack([RAMP + 29000] * 3)), "bgr16")
    np.testing.assert_array_equal(frame, np.dstack([RAMP] * 3))


@pytest.mark.parametrize("encoding", ["bgr16", "mono16", "bayer_rggb16"])
def test_slowly_changing_light_does_not_flicker(encoding):
    scene = COLOUR / 255 if encoding == "bgr16" else COLOUR[..., 0] / 255
    means = []
    for top in np.geomspace(500, 65535, 250):  # 2% a frame
        pixels = np.uint16(scene * top)
        means.append(decode_pixels(pixels.tobytes(), encoding, 50, 40, pixels[0].nbytes).mean())
    assert np.abs(np.diff(np.log(means))).max() < 0.04


def test_a_streams_gain_follows_the_light_and_not_a_bright_area(tmp_path):
    dim, bright = np.uint16(COLOUR) * 20, np.uint16(COLOUR) * 20
    bright[:12] = 65535
    frames = [dim, bright, bright, dim, dim * 12, dim * 0, dim]
    source = open_source(write_bag(tmp_path / "bag", {"/a/compressed": frames}))
    means = np.array([frame.pixels[12:].mean() for frame in source])
    np.testing.assert_allclose(means[[1, 2, 3, 6]], means[0], rtol=0.05)
    assert means[4] == pytest.approx(COLOUR[12:].mean() * 240 / 257, rel=0.03)


def test_a_glint_does_not_darken_the_frame():
    pixels = np.uint16(COLOUR) * 257 // 4
    plain = decode_pixels(pixels.tobytes(), "bgr16", 50, 40, 300)
    pixels[0, :10] = 65535
    np.testing.assert_array_equal(
        decode_pixels(pixels.tobytes(), "bgr16", 50, 40, 300)[1:], plain[1:]
    )


def test_a_data_set_is_scored_in_natural_order(tmp_path):
    (tmp_path / "annotations").mkdir()
    for number in (1, 2, 10):
        photo(tmp_path / f"images/{number}.jpg")
        (tmp_path / f"annotations/{number}.txt").write_text("1,1,9,9,1,4,0,0\n")
    assert [image.path.stem for image in read_split(tmp_path, None).images] == ["1", "2", "10"]
