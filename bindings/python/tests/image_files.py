"""Image files of every kind that the library decodes, made from one picture."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def picture(height=45, width=67, channels=3):
    """Smooth colours with grain and sharp edges."""
    rng = np.random.default_rng(channels)
    coarse = rng.integers(0, 256, (channels, 5, 7), "uint8")
    smooth = np.stack([Image.fromarray(plane).resize((width, height)) for plane in coarse], axis=-1)
    pixels = smooth + rng.normal(0, 12, smooth.shape)
    pixels[height // 4 : height // 2, width // 3 : width // 2] = rng.choice([0, 255], channels)
    return pixels.clip(0, 255).astype("uint8")


def saved(file_format, mode="RGB", **options):
    channels = {"LA": 2, "RGBA": 4, "CMYK": 4}.get(mode)
    if channels:
        image = Image.frombytes(mode, (67, 45), picture(channels=channels).tobytes())
    elif mode == "I;16":
        image = Image.fromarray(deep(1)[..., 0])
    else:
        image = Image.fromarray(picture())
        image = image.quantize(2 ** options.get("bits", 8)) if mode == "P" else image.convert(mode)
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def deep(channels):
    high = picture(channels=channels).astype("uint16")
    return high << 8 | high[::-1]


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(width, height, bits, color_type, rows, interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, bits, color_type, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", data) + png_chunk(b"IEND", b"")
    )


def interlaced_png():
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = [row for y, x, down, across in adam7 for row in picture()[y::down, x::across]]
    return png(67, 45, 8, 2, rows, interlaced=True)


def tiff(pixels, planar=False, claimed_size=None):
    """Big-endian, uncompressed RGB."""
    height, width = claimed_size or pixels.shape[:2]
    strips = list(pixels.transpose(2, 0, 1)) if planar else [pixels]
    data = b"".join(strip.astype(pixels.dtype.newbyteorder(">")).tobytes() for strip in strips)
    length = len(data) // len(strips)
    tags = {256: [width], 257: [height], 258: [8 * pixels.itemsize] * 3, 259: [1], 262: [2]}
    tags |= {273: range(8, 8 + len(data), length), 277: [3], 278: [height], 279: [length] * len(strips)}
    tags |= {284: [2 if planar else 1]}
    entries = b""
    for tag, numbers in tags.items():
        entries += struct.pack(
            ">HHII", tag, 4, len(numbers), numbers[0] if len(numbers) == 1 else 8 + len(data)
        )
        data += struct.pack(f">{len(numbers)}I", *numbers)
    return (
        b"MM\0*" + struct.pack(">I", 8 + len(data)) + data + struct.pack(">H", len(tags)) + entries + bytes(4)
    )


def bmp(bits, method, table, data):
    header = struct.pack("<IiiHHII16x", 40, 67, 45, 1, bits, method, len(data)) + table
    return b"BM" + struct.pack("<I4xI", 14 + len(header) + len(data), 14 + len(header)) + header + data


def with_png_chunk(kind, body):
    file, after_header = saved("PNG"), 33
    return file[:after_header] + png_chunk(kind, body) + file[after_header:]


def with_vertical_subsampling():
    """4:4:0, which a lossless quarter turn makes of 4:2:2. Both have the same blocks, in another place."""
    file = bytearray(saved("JPEG", subsampling=1))
    frame = file.index(b"\xff\xc0")
    file[frame + 5 : frame + 12] = struct.pack(">HHBBB", 67, 45, 3, 1, 0x12)
    return bytes(file)


def turned_jpeg(orientation, jfif):
    """Cameras write no JFIF header, and editors do."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved("JPEG", exif=exif)
    return file if jfif else file[:2] + file[file.index(b"\xff\xe1") :]


def with_stray_bytes(file, marker):
    start = file.rindex(marker)
    return file[:start] + bytes(5) + file[start:]


FILES = {
    "jpeg": saved("JPEG"),
    "jpeg-444": saved("JPEG", subsampling=0, quality=98),
    "jpeg-422": saved("JPEG", subsampling=1, optimize=True),
    "jpeg-440": with_vertical_subsampling(),
    "jpeg-progressive": saved("JPEG", progressive=True),
    "jpeg-restarts": saved("JPEG", restart_marker_blocks=2),
    "jpeg-grey": saved("JPEG", "L"),
    "jpeg-grey-progressive": saved("JPEG", "L", progressive=True),
    "jpeg-rgb": saved("JPEG", keep_rgb=True),
    "jpeg-cmyk": saved("JPEG", "CMYK"),
    "jpeg-ycck": saved("JPEG", "CMYK").replace(b"Adobe\0d\0\0\0\0\0", b"Adobe\0d\0\0\0\0\2"),
    "jpeg-stray-bytes-in-header": with_stray_bytes(saved("JPEG"), b"\xff\xc4"),
    "jpeg-stray-bytes-at-end": with_stray_bytes(saved("JPEG"), b"\xff\xd9"),
    "jpeg-trailer": saved("JPEG") + b"a phone's video follows",
    "jpeg-jfif-turned": turned_jpeg(6, jfif=True),
    **{f"jpeg-turned-{orientation}": turned_jpeg(orientation, jfif=False) for orientation in range(1, 9)},
    **{f"png-{mode}": saved("PNG", mode) for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"]},
    "png-P-4-bits": saved("PNG", "P", bits=4),
    "png-P-transparent": saved("PNG", "P", transparency=3),
    "png-RGB-16-bits": png(67, 45, 16, 2, deep(3).astype(">u2")),
    "png-RGBA-16-bits": png(67, 45, 16, 6, deep(4).astype(">u2")),
    "png-gamma": with_png_chunk(b"gAMA", struct.pack(">I", 55556)),
    "png-sRGB": with_png_chunk(b"sRGB", b"\0"),
    "png-interlaced": interlaced_png(),
    **{f"bmp-{mode}": saved("BMP", mode) for mode in ["1", "L", "P", "RGB", "RGBA"]},
    "bmp-555": bmp(16, 0, b"", picture(45, 68, 2).tobytes()),
    "bmp-565": bmp(16, 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F), picture(45, 68, 2).tobytes()),
    "bmp-runs": bmp(
        8,
        1,
        picture(16, 16, 4).tobytes(),
        b"".join(bytes([60, y, 7, 5 * y, 0, 0]) for y in range(45)) + b"\0\1",
    ),
    **{f"tiff-{mode}": saved("TIFF", mode) for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16"]},
    **{
        f"tiff-{how}": saved("TIFF", compression=how)
        for how in ["tiff_lzw", "tiff_adobe_deflate", "packbits"]
    },
    "tiff-jpeg": saved("TIFF", compression="jpeg"),
    "tiff-jpeg-YCbCr": saved("TIFF", "YCbCr", compression="jpeg"),
    "tiff-group4": saved("TIFF", "1", compression="group4"),
    "tiff-low-bits-first": saved("TIFF", "1", compression="group4", tiffinfo={266: 2}),
    "tiff-big-P": saved("TIFF", "P", big_tiff=True),
    "tiff-16-bits": tiff(deep(3)),
    "tiff-planar": tiff(picture(), planar=True),
    **{f"tiff-turned-{turn}": saved("TIFF", tiffinfo={0x0112: turn}) for turn in [2, 3, 4, 6]},
}
