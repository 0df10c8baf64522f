"""Tiny movies and images with known content, written by FFmpeg and OpenImageIO."""

from fractions import Fraction

import av
import numpy as np
import OpenImageIO as oiio
from vidseg import EdgeSettings, MaskKey, TrackSettings, open_plate, segment
from vidseg.media.image_files import write_grey
from vidseg.media.video_frames import set_field_mode

SIZE = (96, 64)
COUNTER_BASE, COUNTER_STEP = 30, 9


def create_image(index=0, size=SIZE, has_alpha=False):
    """Return uint8 RGB(A) gradients with a sharp colour edge. The top rows' grey level encodes `index`."""
    width, height = size
    ys, xs = np.mgrid[:height, :width]
    image = np.dstack([70 + 130 * xs / width, 80 + 110 * ys / height, 130 + 50 * np.sin(xs / 7 + ys / 11)])
    image[height // 2 + 1 :, width // 2 + 1 :] = (90, 170, 110)
    image[:16] = COUNTER_BASE + COUNTER_STEP * index
    alphas = [np.clip(12 * (xs - 20), 0, 255)] * has_alpha
    return np.dstack([image, *alphas]).astype(np.uint8)


def read_counter(image):
    """Return the `index` of an 8-bit image from `create_image`."""
    return round((int(image[4, -4, 1]) - COUNTER_BASE) / COUNTER_STEP)


def write_movie(
    path,
    codec="libx264",
    pixel_format="yuv420p",
    *,
    timestamps=range(3),
    size=SIZE,
    rate=25,
    options=None,
    cicp=(2, 2),
    matrix=2,
    is_full_range=False,
    is_premultiplied=False,
    field_mode="prog",
    rotation=0,
    metadata=None,
    audio_seconds=0,
):
    """Write an image from `create_image` at each of `timestamps`, which count frames, and return `path`."""
    has_alpha = any(component.is_alpha for component in av.VideoFormat(pixel_format).components)
    tags = {"color_primaries": cicp[0], "color_trc": cicp[1], "colorspace": matrix}
    tags["color_range"] = 2 if is_full_range else 1
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, {"b": "2M", "g": "6", **(options or {})})
        field_order = {"prog": 1, "tff": 2, "bff": 3}[field_mode]
        layout = {"width": size[0], "height": size[1], "pix_fmt": pixel_format, "field_order": field_order}
        for name, value in (layout | tags).items():
            setattr(stream.codec_context, name, value)
        stream.metadata.update(metadata or {})
        if rotation:
            stream.set_display_rotation(rotation)
        audio_stream = container.add_stream("pcm_s16le", 48000) if audio_seconds else None
        for index, timestamp in enumerate(timestamps):
            image = create_image(index, size, has_alpha)
            if is_premultiplied:
                image[..., :3] = image[..., :3] * (image[..., 3:] / 255)
            frame = av.VideoFrame.from_ndarray(image, "rgba" if has_alpha else "rgb24")
            frame = set_field_mode(frame.reformat(format=pixel_format), field_mode)
            for name, value in tags.items():
                setattr(frame, name, value)
            frame.pts, frame.time_base = timestamp, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        for index in range(round(25 * audio_seconds)):
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 2 * 1920), np.int16), "s16", "stereo")
            samples.sample_rate, samples.pts = 48000, 1920 * index
            container.mux(audio_stream.encode(samples))
    return path


def write_image(path, dtype="uint8", *, pixels=None, gain=1.0, attributes=None, **image_options):
    """Write `pixels` or else `create_image` times `gain`. An attribute is a value or (type, value)."""
    if pixels is None:
        pixels = create_image(**image_options) / np.float32(255)
        pixels[..., :3] *= gain * pixels[..., 3:].prod(axis=2, keepdims=True)
    image = oiio.ImageBuf(np.ascontiguousarray(np.atleast_3d(pixels)))
    for name, value in (attributes or {}).items():
        image.specmod().attribute(name, *(value if isinstance(value, tuple) else (value,)))
    assert image.write(str(path), dtype), image.geterror()
    return path


def segment_box(clip, output_directory, colorspace=None, frame_index=0):
    """Give one frame of `clip` a soft rectangular matte. Return the result directory and that frame."""
    with open_plate(clip, colorspace) as plate:
        frame = plate.frames[frame_index]
        mask = np.pad(np.full((plate.height - 20, plate.width - 20), 255, np.uint8), 10)
    key_path = output_directory.with_name("key.png")
    write_grey(key_path, mask)
    results = segment(
        clip,
        output_directory,
        masks=[MaskKey(frame, key_path)],
        frames=range(frame, frame + 1),
        colorspace=colorspace,
        settings=TrackSettings("classic"),
        edges=EdgeSettings(soften=4),
    )
    return results, frame
