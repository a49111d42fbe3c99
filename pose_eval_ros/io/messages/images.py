"""The pixels of Image and CompressedImage messages, decoded on demand."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.errors import InputError

MAX_PIXELS = 1 << 26

_DEPTH_CODES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
# Each encoding's channels, and OpenCV's conversion to RGB. OpenCV names a Bayer pattern by its second row.
_COLOR_FORMS = {
    "rgb": (3, None),
    "bgr": (3, "BGR2RGB"),
    "rgba": (4, "RGBA2RGB"),
    "bgra": (4, "BGRA2RGB"),
    "mono": (1, "GRAY2RGB"),
    "8UC1": (1, "GRAY2RGB"),
    "8UC3": (3, "BGR2RGB"),
    "8UC4": (4, "BGRA2RGB"),
    "bayer_rggb": (1, "BayerBG2RGB"),
    "bayer_bggr": (1, "BayerRG2RGB"),
    "bayer_gbrg": (1, "BayerGR2RGB"),
    "bayer_grbg": (1, "BayerGB2RGB"),
    "yuv422": (2, "YUV2RGB_UYVY"),
    "uyvy": (2, "YUV2RGB_UYVY"),
    "yuv422_yuy2": (2, "YUV2RGB_YUY2"),
    "yuyv": (2, "YUV2RGB_YUY2"),
}
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DEPTH_HEADER = struct.Struct("<iff")


@dataclass(frozen=True, eq=False)
class LazyImage:
    """An image message that is decoded on demand. If decoding fails, it calls `report` and returns None."""

    stamp_ns: int
    arrival_ns: int
    frame: str
    encoding: str  # For a compressed image, its format.
    data: np.ndarray
    shape: tuple[int, int, int, int] | None  # Height, width, step and is_bigendian. None if compressed.
    report: Callable[[str], None]

    def depth_m(self) -> np.ndarray | None:
        """(H, W) float32 metres, with 0 for missing (REP 118)."""
        return self._decode_or_report(self._raw_depth if self.shape else self._compressed_depth)

    def color(self) -> np.ndarray | None:
        """(H, W, 3) uint8, in the order red, green, blue. It may be read-only."""
        return self._decode_or_report(self._raw_color if self.shape else self._compressed_color)

    def _decode_or_report(self, decode: Callable[[], np.ndarray]) -> np.ndarray | None:
        try:
            return decode()
        except InputError as error:
            self.report(str(error))
            return None

    def _pixels(self, code: str, channels: int) -> np.ndarray:
        assert self.shape is not None
        height, width, step, big_endian = self.shape
        item = np.dtype((">" if big_endian else "<") + code)
        row_bytes = width * channels * item.itemsize
        step = step or row_bytes
        _check_size(width, height)
        if step < row_bytes or len(self.data) < step * (height - 1) + row_bytes:
            raise InputError(
                f"a {width}×{height} {self.encoding} image has {len(self.data)} bytes and a step of {step}; "
                "fix its publisher"
            )
        strides = (step, channels * item.itemsize, item.itemsize)
        return np.ndarray((height, width, channels), item, self.data, strides=strides)

    def _raw_depth(self) -> np.ndarray:
        if self.encoding not in _DEPTH_CODES:
            raise InputError(f"{self.encoding!r} is not a depth encoding; choose a 16UC1 or 32FC1 topic")
        return _metres(self._pixels(_DEPTH_CODES[self.encoding], 1)[..., 0])

    def _compressed_depth(self) -> np.ndarray:
        if "compressedDepth" not in self.encoding or self.data[:8].tobytes() == _PNG_SIGNATURE:
            return _metres(_require_uint16(_decode(self.data, color=False)))
        if len(self.data) <= _DEPTH_HEADER.size:
            raise InputError("a compressed depth image is empty; fix its publisher")
        _, scale, offset = _DEPTH_HEADER.unpack_from(self.data.data)
        body = self.data[_DEPTH_HEADER.size :]
        values = _decode_rvl(body) if "rvl" in self.encoding else _require_uint16(_decode(body, color=False))
        if not self.encoding.startswith("32F"):
            return _metres(values)
        with np.errstate(all="ignore"):
            return _metres(np.where(values > 0, np.float32(scale) / (values - np.float32(offset)), 0))

    def _raw_color(self) -> np.ndarray:
        import cv2

        form = re.sub(r"(8|16)$", "", self.encoding)
        if form not in _COLOR_FORMS:
            raise InputError(f"{self.encoding!r} is not a colour encoding that can be read; publish rgb8 or mono8")
        channels, conversion = _COLOR_FORMS[form]
        wide = self.encoding.endswith("16")
        pixels = (self._pixels("u2", channels) >> 8).astype(np.uint8) if wide else self._pixels("u1", channels)
        try:
            return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{conversion}")) if conversion else pixels
        except cv2.error:
            raise InputError(f"a {self.encoding} image has an impossible size; fix its publisher") from None

    def _compressed_color(self) -> np.ndarray:
        import cv2

        pixels = _decode(self.data, color=True)
        # image_transport names the order of the channels that it gave to OpenCV, which is otherwise BGR.
        return pixels if "compressed rgb" in self.encoding else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"an image is {width}×{height}; publish images of 1 to {MAX_PIXELS} pixels")


def _metres(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "u":
        return np.divide(values, np.float32(1000), dtype=np.float32)
    with np.errstate(all="ignore"):
        metres = values.astype(np.float32)
        metres[~((metres > 0) & (metres < np.inf))] = 0
    return metres


def _require_uint16(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype != np.uint16 or pixels.ndim != 2:
        raise InputError("a compressed image is not 16-bit depth; choose the compressedDepth topic")
    return pixels


def _decode(data: np.ndarray, color: bool) -> np.ndarray:
    import cv2

    if size := _stated_size(data.data):
        _check_size(*size)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION if color else cv2.IMREAD_UNCHANGED
    try:
        pixels = cv2.imdecode(data, flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError("a compressed image is damaged or is video; publish PNG or JPEG")
    return pixels


def _stated_size(data: memoryview) -> tuple[int, int] | None:
    """Reads the width and height from a PNG or JPEG header, so that a huge image is refused before it is decoded."""
    if data[:8] == _PNG_SIGNATURE and len(data) >= 24:
        return struct.unpack_from(">II", data, 16)
    offset = 2 if data[:2] == b"\xff\xd8" else len(data)
    while offset + 9 <= len(data) and data[offset] == 0xFF:
        marker, length, _, height, width = struct.unpack_from(">xBHBHH", data, offset)
        if marker in (0xC0, 0xC1, 0xC2):
            return width, height
        offset += 2 + length
    return None


def _decode_rvl(data: np.ndarray) -> np.ndarray:
    """Decodes RVL depth (Wilson, 2017): runs of zeros and of deltas, as variable-length numbers of 3 bits a nibble."""
    damaged = InputError("an RVL depth image is damaged; fix its publisher")
    if len(data) < 12:
        raise damaged
    width, height = struct.unpack_from("<II", data.data)
    _check_size(width, height)
    octets = data[8 : len(data) // 4 * 4].reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    last = np.flatnonzero(nibbles < 8)
    lengths = np.diff(last, prepend=-1)
    numbers = nibbles[last].astype(np.int64)
    for back in range(1, min(int(lengths.max(initial=0)), 10)):
        longer = np.flatnonzero(lengths > back)
        numbers[longer] = numbers[longer] << 3 | nibbles[last[longer] - back] & 7

    runs, is_difference, index, left = [], np.ones(len(numbers), bool), 0, width * height
    while left > 0 and index + 2 <= len(numbers):
        zeros, filled = numbers[index : index + 2].tolist()
        runs += [zeros, filled]
        is_difference[index : index + 2] = False
        index, left = index + 2 + filled, left - zeros - filled
    if left or index > len(numbers):
        raise damaged
    zigzag = numbers[:index][is_difference[:index]]
    values = np.zeros(width * height, np.uint16)
    values[np.repeat(np.arange(len(runs)) % 2 == 1, runs)] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return values.reshape(height, width)
