import struct

import cv2
import numpy as np
import pytest
from support import traffic

from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.raw import Messages

ROWS, COLUMNS = np.mgrid[:24, :32]
PLANE_MM = np.where((ROWS > 3) & (COLUMNS % 11 != 0), 700 + 9 * ROWS - 4 * COLUMNS, 0).astype(np.uint16)
PLANE_M = np.where(PLANE_MM > 0, PLANE_MM / 1000, np.nan).astype(np.float32)
SCALE, OFFSET = 100.0 * 101, 1 - 100.0 * 101 / 10  # image_transport's defaults.
INVERSE = np.nan_to_num(SCALE / PLANE_M + OFFSET).astype(np.uint16)
RGB = np.tile(np.array([200, 100, 30], np.uint8), (24, 32, 1))


def raw(pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    shape = {"height": pixels.shape[0], "width": pixels.shape[1], "step": rows.shape[1]}
    big_endian = int(pixels.dtype.byteorder == ">")
    return "sensor_msgs/Image", shape | {"encoding": encoding, "is_bigendian": big_endian, "data": rows.tobytes()}


def compressed(form, data):
    return "sensor_msgs/CompressedImage", {"format": form, "data": data}


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def rvl(pixels):
    """A plain encoder, one pixel at a time."""
    values, numbers, previous = pixels.ravel().tolist(), [], 0
    while values:
        zeros = next((index for index, value in enumerate(values) if value), len(values))
        filled = [*values[zeros:], 0].index(0)
        numbers += [zeros, filled]
        for value in values[zeros : zeros + filled]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        del values[: zeros + filled]
    digits = ""
    for number in numbers:
        *more, last = map(int, reversed(f"{number:o}"))
        digits += "".join(f"{digit + 8:x}" for digit in more) + str(last)
    words = [bytes.fromhex(digits[at : at + 8].ljust(8, "0"))[::-1] for at in range(0, len(digits), 8)]
    return struct.pack("<II", *pixels.shape[::-1]) + b"".join(words)


QUANTISED = struct.pack("<iff", 0, SCALE, OFFSET)
DEPTH_FORMS = {
    "16UC1": raw(PLANE_MM, "16UC1"),
    "16UC1 padded and big-endian": raw(PLANE_MM.astype(">u2"), "16UC1", padding=3),
    "mono16": raw(PLANE_MM, "mono16"),
    "32FC1": raw(PLANE_M, "32FC1"),
    "32FC1 with infinities": raw(np.nan_to_num(PLANE_M, nan=np.inf).astype(">f4"), "32FC1"),
    "16UC1 png": compressed("16UC1; compressedDepth png", bytes(12) + png(PLANE_MM)),
    "16UC1 with no codec named": compressed("16UC1; compressedDepth", bytes(12) + png(PLANE_MM)),
    "16UC1 rvl": compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(PLANE_MM)),
    "32FC1 png": compressed("32FC1; compressedDepth png", QUANTISED + png(INVERSE)),
    "32FC1 rvl": compressed("32FC1; compressedDepth rvl", QUANTISED + rvl(INVERSE)),
    "plain png": compressed("16UC1; png compressed", png(PLANE_MM)),
}


def bayer(pattern):
    tile = np.array([RGB[0, 0, "rgb".index(letter)] for letter in pattern]).reshape(2, 2)
    return raw(np.tile(tile, (12, 16)), f"bayer_{pattern}8")


def yuv(order, encoding):
    parts = {"y": 121, "u": 81, "v": 177}  # The colour under BT.601.
    return raw(np.tile(np.array([parts[letter] for letter in order], np.uint8), (24, 16)).reshape(24, 32, 2), encoding)


COLOR_FORMS = {
    "rgb8": raw(RGB, "rgb8", padding=4),
    "bgr8": raw(RGB[..., ::-1].copy(), "bgr8", padding=1),
    "bgra8": raw(np.dstack([RGB[..., ::-1], RGB[..., 0]]), "bgra8"),
    "rgb16": raw(RGB.astype(np.uint16) << 8, "rgb16"),
    **{pattern: bayer(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    "uyvy": yuv("uyvy", "yuv422"),
    "yuyv": yuv("yuyv", "yuv422_yuy2"),
    "jpeg": compressed("rgb8; jpeg compressed bgr8", cv2.imencode(".jpg", RGB[..., ::-1])[1].tobytes()),
    "png": compressed("png", png(RGB[..., ::-1])),
}


def image_of(form, **options):
    type_name, value = form
    messages = traffic.messages(type_name, [value | {"header": traffic.header(5, "cam")}], **options)
    decoder = Decoder(messages.topic)
    return decoder, decoder.images(messages)[0]


@pytest.mark.parametrize("form", DEPTH_FORMS)
@pytest.mark.parametrize("distro", ["jazzy", "noetic"])
def test_one_plane_has_the_same_depth_in_every_form(form, distro):
    _, image = image_of(DEPTH_FORMS[form], distro=distro)
    depth = image.depth_m()
    assert (image.stamp_ns, image.frame, depth.dtype) == (5, "cam", np.float32)
    one_step_m = 1e-4 if form in ("32FC1 png", "32FC1 rvl") else 0
    np.testing.assert_allclose(depth, np.nan_to_num(PLANE_M), rtol=0, atol=one_step_m)


@pytest.mark.parametrize("form", COLOR_FORMS)
def test_one_colour_is_the_same_in_every_form(form):
    np.testing.assert_allclose(image_of(COLOR_FORMS[form])[1].color().astype(int), RGB, atol=3)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        (raw(RGB, "rgb8"), "not a depth encoding"),
        (("sensor_msgs/Image", raw(PLANE_MM, "16UC1")[1] | {"height": 25}), "has 1536 bytes"),
        (compressed("jpeg", cv2.imencode(".jpg", RGB)[1].tobytes()), "not 16-bit depth"),
        (compressed("16UC1; compressedDepth png", b""), "empty"),
        (compressed("png", png(PLANE_MM)[:16] + struct.pack(">II", 30_000, 30_000)), "30000×30000"),
        (compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(PLANE_MM)[:-8]), "damaged"),
    ],
)
def test_unusable_depth_is_counted_and_explained(form, words):
    decoder, image = image_of(form)
    assert image.depth_m() is None
    assert decoder.malformed == 1 and words in decoder.last_problem


def test_damaged_images_decode_or_are_counted():
    rng = np.random.default_rng(0)
    for type_name, value in [*DEPTH_FORMS.values(), *COLOR_FORMS.values()]:
        payload, topic = traffic.serialise(type_name, value), traffic.topic(type_name)
        payloads = [traffic.mutate(payload[:64], rng) + payload[64:] for _ in range(20)]
        payloads += [
            traffic.serialise(type_name, value | {"data": traffic.mutate(value["data"], rng)}) for _ in range(20)
        ]
        decoder = Decoder(topic)
        images = decoder.images(Messages.from_payloads(topic, range(40), payloads))
        failures = sum(pixels is None for image in images for pixels in (image.depth_m(), image.color()))
        assert decoder.malformed == 40 - len(images) + failures
