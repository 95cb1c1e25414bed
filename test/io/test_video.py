import itertools
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from uav_detection.errors import UavDetectionError
from uav_detection.io.sources import open_source
from uav_detection.io.video import WRITABLE_SUFFIXES, VideoReader
from uav_detection.io.video_writing import VideoWriter

NOISE = np.random.default_rng(0).integers(256, size=(40, 48, 64, 3), dtype=np.uint8)
ORANGE = np.full((48, 64, 3), (30, 120, 220), np.uint8)


def encode(
    path,
    frames,
    codec="libx264",
    milliseconds=None,
    prepare=None,
    layout="faststart",
    options=None,
    **conversion,
):
    """As another program would write it."""
    options = {"movflags": layout} if path.suffix == ".mp4" else options
    with av.open(str(path), "w", options=options) as container:
        tick = Fraction(1, 1000 if milliseconds else 20)
        stream = container.add_stream(codec, 20, {"g": "5"}, width=64, height=48, time_base=tick)
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(pixels, "bgr24")
            picture = picture.reformat(format="yuv420p", **conversion)
            picture.pts, picture.time_base = milliseconds[number] if milliseconds else number, tick
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return path


def seconds_of(path):
    return [frame.stamp / 1e9 - 1 for frame in open_source(path)]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_frames_carry_their_true_times(tmp_path, suffix):
    times = [0, 40, 60, 4000, 4100, 4140]
    path = encode(tmp_path / f"a{suffix}", NOISE[:6], milliseconds=[500 + each for each in times])
    assert seconds_of(path) == pytest.approx(np.divide(times, 1000), abs=1e-6)


@pytest.mark.parametrize("suffix", [".h264", ".avi"])
def test_frames_with_no_times_follow_at_the_rate_and_are_counted(tmp_path, suffix):
    path = encode(tmp_path / f"a{suffix}", [ORANGE] * 12)
    assert open_source(path).frame_count == 12
    assert seconds_of(path) == pytest.approx(np.arange(12) / 20, abs=1e-6)


def test_every_fragment_of_an_mp4_is_counted(tmp_path):
    source = open_source(encode(tmp_path / "a.mp4", NOISE, layout="frag_keyframe"))
    assert source.frame_count == len(list(source)) == 40


def test_time_goes_on_when_the_clock_starts_again(tmp_path):
    path = encode(tmp_path / "a.ts", NOISE[:5])
    path.write_bytes(path.read_bytes() * 2)
    times = [nanoseconds / 1e9 for nanoseconds, _ in itertools.islice(VideoReader(path), 10)]
    assert times == pytest.approx(np.arange(10) / 20, abs=1e-6)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_video_comes_upright(tmp_path, turns):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :32] = 255
    path = encode(
        tmp_path / "a.mp4", [stored], prepare=lambda s: s.set_display_rotation(90 * turns)
    )
    (frame,) = open_source(path)
    np.testing.assert_array_equal(frame.pixels > 128, np.rot90(stored, turns) > 128)


@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 6), ("ITU709", 1)])
@pytest.mark.parametrize(("levels", "range_tag"), [("MPEG", 1), ("JPEG", 2)])
def test_colours_follow_the_videos_matrix_and_range(tmp_path, matrix, tag, levels, range_tag):
    def label(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, range_tag

    conversion = {"dst_colorspace": matrix, "dst_color_range": levels}
    (frame,) = open_source(encode(tmp_path / "a.mp4", [ORANGE], prepare=label, **conversion))
    np.testing.assert_allclose(frame.pixels.astype(int), ORANGE, atol=4)


@pytest.mark.parametrize(
    ("suffix", "cut"),  # a transport stream may end anywhere
    [(".ts", False), *((suffix, cut) for suffix in (".mp4", ".mkv", ".avi") for cut in (0, 1))],
)
def test_damage_is_an_error_that_costs_only_the_damaged_frames(tmp_path, suffix, cut):
    path = encode(tmp_path / f"a{suffix}", NOISE)
    whole = path.read_bytes()
    start, end = len(whole) // 2 + 100, len(whole) * 6 // 10
    path.write_bytes(whole[:start] if cut else whole[:start] + bytes(end - start) + whole[end:])
    source, frames = open_source(path), []
    with pytest.raises(UavDetectionError, match="could not be read|damaged or cut off"):
        for frame in source:
            frames.append(frame)
        source.require_all_read()
    assert (12 if cut else 25) <= len(frames) < 40


def test_damage_to_the_last_frames_is_an_error_too(tmp_path):
    path = encode(tmp_path / "a.mp4", NOISE)
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux() if packet.size][-1]
    path.write_bytes(path.read_bytes()[:start].ljust(path.stat().st_size, b"\0"))
    source = open_source(path)
    with pytest.raises(UavDetectionError, match="could not be read|damaged or cut off"):
        list(source)
        source.require_all_read()


@pytest.mark.parametrize("content", [b"", b"no video\n" * 100])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UavDetectionError, match="a.mp4 is damaged"):
        open_source(tmp_path / "a.mp4")


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
def test_a_written_video_keeps_times_and_colours(tmp_path, suffix):
    with closing(VideoWriter(tmp_path / f"a:b{suffix}", 10)) as video:
        for seconds in (7.0, 7.1, 9.0, 9.0, 0):
            video.write(ORANGE, round(seconds * 1e9))
    assert seconds_of(tmp_path / f"a:b{suffix}") == pytest.approx([0, 0.1, 2, 2.1, 2.2], abs=1e-6)
    for frame in open_source(tmp_path / f"a:b{suffix}"):
        np.testing.assert_allclose(frame.pixels.astype(int), ORANGE, atol=4)


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
@pytest.mark.parametrize("count", [1, 40])
def test_a_full_disk_is_an_error(tmp_path, suffix, count):
    (tmp_path / f"a{suffix}").symlink_to(Path("/dev/full"))
    with (
        pytest.raises(UavDetectionError, match="Cannot write the video .*No space left"),
        closing(VideoWriter(tmp_path / f"a{suffix}", 10)) as video,
    ):
        for pixels in NOISE[:count]:
            video.write(np.tile(pixels, (4, 4, 1)))


def read_all(path, content):
    path.write_bytes(content)
    source = open_source(path)
    frames = list(source)
    source.require_all_read()
    return frames


def test_joined_transport_streams_are_whole(tmp_path):
    first, second = (encode(tmp_path / "a.ts", NOISE[:n]).read_bytes() for n in (7, 12))
    assert len(read_all(tmp_path / "a.ts", first + second + first)) == 26


def test_a_joined_recording_with_other_stream_ids_is_not_dropped_in_silence(tmp_path):
    first = encode(tmp_path / "a.ts", NOISE).read_bytes()
    ids = {"mpegts_start_pid": "400", "mpegts_pmt_start_pid": "4000"}
    second = encode(tmp_path / "a.ts", NOISE[:10], options=ids).read_bytes()
    slow = encode(tmp_path / "a.ts", NOISE, milliseconds=range(0, 20000, 500)).read_bytes()
    for start in (first, slow):
        with pytest.raises(UavDetectionError, match="another recording is joined"):
            read_all(tmp_path / "a.ts", start + second)


def test_a_transport_stream_may_begin_anywhere_but_lose_nothing_later(tmp_path, caplog):
    path = encode(tmp_path / "a.ts", [ORANGE] * 20)
    whole = path.read_bytes()
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    assert len(read_all(path, whole[places[2] - 50 :])) == 15
    assert "begins 3 frames before a key frame" in caplog.text
    with pytest.raises(UavDetectionError, match="data is missing"):
        read_all(path, whole[: places[7]] + whole[places[10] :])
    with pytest.raises(UavDetectionError, match="middle of a packet"):
        read_all(path, whole[: places[10] + 50])


def test_a_cut_off_mjpeg_stream_is_an_error(tmp_path):
    whole = b"".join(cv2.imencode(".jpg", pixels)[1].tobytes() for pixels in NOISE[:3])
    with pytest.raises(UavDetectionError, match="cut off"):
        read_all(tmp_path / "a.mjpeg", whole[:-500])


def test_a_16_bit_thermal_video_gets_full_contrast(tmp_path):
    ramp = np.tile(np.arange(256, dtype=np.uint16), (16, 1))
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=256, height=16, pix_fmt="gray16le")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(ramp * 4 + 7000, "gray16le")))
        container.mux(stream.encode(None))
    (frame,) = open_source(tmp_path / "a.mkv")
    np.testing.assert_array_equal(frame.pixels, np.dstack([ramp] * 3))
