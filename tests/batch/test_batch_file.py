import json
import tomllib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from mutations import TOML_VALUES, mutate_document
from vidseg import InputError, MaskKey, write_strokes
from vidseg.batch.batch_file import read_batch
from vidseg.cli.parser import parse_arguments

EXAMPLE = """\
version = 1

[defaults]
quality = "draft"
wetness = 0.8
export = "png16"

[[shot]]
clip = "plates/bär 1.mov"
out = "roto/a"
strokes = "a.json"
mask = [[1001, "a.png"]]
frames = "1001-1050"
grow = -1.5

[[shot]]
name = "titles"
clip = "plates/b"
out = "roto/b"
style = ["cartoon", "watercolour"]
ink-layer = true
export = false
"""
VALID_SHOT = '[[shot]]\nclip = "a"\nout = "good"\nregions = true\n'


@pytest.fixture(scope="module")
def batch_path(tmp_path_factory):
    return tmp_path_factory.mktemp("batch") / "shots.toml"


def read_batch_text(batch_path, text, encoding="utf-8"):
    batch_path.write_bytes(text.encode(encoding))
    return read_batch(batch_path)


def test_shots_are_converted_to_commands(batch_path):
    first, second = read_batch_text(batch_path, EXAMPLE)
    directory = batch_path.parent
    common_options = {"source": directory / "plates/b", "out": directory / "roto/b", "ink_layer": True}
    assert (first.name, second.name) == ("roto/a", "titles")
    assert [parse_arguments(arguments) for arguments in first.commands + second.commands] == [
        (
            "segment",
            {
                "source": directory / "plates/bär 1.mov",
                "out": directory / "roto/a",
                "strokes": [directory / "a.json"],
                "mask": [(1001, directory / "a.png")],
                "frames": range(1001, 1051),
                "quality": "draft",
                "grow": -1.5,
            },
        ),
        ("export", {"source": directory / "roto/a", "format": "png16", "frames": range(1001, 1051)}),
        ("stylize", common_options | {"style": "cartoon"}),
        ("stylize", common_options | {"style": "watercolour", "wetness": 0.8}),
    ]


def test_file_with_bom_crlf_and_backslashes_is_read(batch_path):
    windows_text = EXAMPLE.replace('"plates/b"', "'plates\\b'").replace("\n", "\r\n")
    assert read_batch_text(batch_path, windows_text, "utf-8-sig") == read_batch_text(batch_path, EXAMPLE)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "no shots"),
        ("[[shot]\n", "is not valid TOML"),
        ('[[shot]]\nclip = "C:\\shots"', "single quotes"),
        ("version = 2\n" + VALID_SHOT, "newer VidSeg"),
        (VALID_SHOT.replace("shot", "shots"), "'shots' is an unknown top-level key"),
        ('[defaults]\nqualty = "best"\n' + VALID_SHOT, "use quality"),
    ],
)
def test_invalid_file_raises_input_error(batch_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_batch_text(batch_path, text)


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ('clip = "b"\nout = "b"', "no step to run"),
        ('out = "b"\nstyle = "cartoon"', "clip is missing"),
        ('clip = "b"\nout = "b"\nstroke = "s"', "use strokes"),
        ('clip = "b"\nout = "b"\nmask = "m.png"', "[FRAME, IMAGE]"),
        ('clip = "b"\nout = "b"\nstyle = "cartoon"\nwetness = 1', "wetness belongs to"),
        ('clip = "b"\nout = "b"\nregions = "false"', "true or false"),
        ('clip = "b"\nout = "b"\nregions = true\nframes = [1, 5]', "FIRST-LAST"),
        ('clip = "D:\\new\\take"\nout = "b"\nregions = true', "single quotes"),
    ],
)
def test_invalid_shot_fails_only_its_entry(batch_path, entry, expected_message):
    valid_shot, invalid_shot = read_batch_text(batch_path, f"{VALID_SHOT}[[shot]]\n{entry}")
    assert not valid_shot.error and expected_message in invalid_shot.error


def test_values_are_not_interpreted_as_options_or_shell_syntax(batch_path):
    text = '[[shot]]\nclip = "--help"\nout = "$(x); y"\nobject_mask = [1, "-m", "--grow"]\nindependent = "-h"'
    options = parse_arguments(read_batch_text(batch_path, text)[0].commands[0])[1]
    assert (options["source"].name, options["out"].name) == ("--help", "$(x); y")
    assert options["independent"] == ["-h"]
    assert options["object_mask"] == [(1, batch_path.parent / "-m", " --grow")]


def format_toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{format_toml(key)} = {format_toml(entry)}" for key, entry in value.items())
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(format_toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


@given(mutate_document(tomllib.loads(EXAMPLE), TOML_VALUES))
@settings(max_examples=150)
def test_mutated_document_parses_or_raises_one_line_error(batch_path, document):
    text = "\n".join(f"{key} = {format_toml(value)}" for key, value in document.items())
    try:
        shots = read_batch_text(batch_path, text)
    except InputError as error:
        assert str(batch_path) in str(error) and "\n" not in str(error)
        return
    for shot in shots:
        assert (shot.commands or shot.error) and "\n" not in shot.name + shot.error
        for arguments in shot.commands:
            with suppress(InputError):
                assert parse_arguments(arguments)[1]["source"].is_absolute()


def test_non_breaking_space_in_shot_name_is_normalized(tmp_path):
    (tmp_path / "shots.toml").write_text('[[shot]]\nname = "sh020\\u00a0painted"\nout = "a"\nexport = "png8"')
    assert read_batch(tmp_path / "shots.toml")[0].name == "sh020 painted"


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('out = "x/../good"\nexport = "png8"', True),
        ('clip = "good/cartoon"\nout = "b"\nregions = true', True),
        ('clip = "b"\nout = "b"\nmask = [1, "good/labels/labels.0001.png"]', True),
        ('clip = "b"\nout = "b"\nstrokes = "good/strokes.json"', True),
        ('clip = "b"\nout = "b"\nstrokes = "s.json"\ngarbage = ["a", "good/mattes/b"]', True),
        ('clip = "a"\nout = "good2"\nregions = true', False),
        ('clip = "a"\nout = "good/b"\nregions = true', False),
    ],
)
def test_shot_depends_on_directory_that_holds_its_files(batch_path, entry, expected):
    first, second = read_batch_text(batch_path, f"{VALID_SHOT}[[shot]]\n{entry}")
    assert first.writes_files_of(second) == expected


def test_shot_depends_on_directory_that_holds_a_mask_of_its_strokes_file(batch_path):
    write_strokes(batch_path.with_name("masks.json"), [], [MaskKey(1, batch_path.parent / "good/a.png")])
    entry = 'clip = "b"\nout = "b"\nstrokes = "masks.json"'
    first, second = read_batch_text(batch_path, f"{VALID_SHOT}[[shot]]\n{entry}")
    assert first.writes_files_of(second)


def test_shape_keys_are_converted(batch_path):
    keys = 'strokes = "s.json"\ngarbage = ["bear", "g"]\nholdout = [["bear", "h"], ["cub", "i"]]'
    (shot,) = read_batch_text(batch_path, f'[[shot]]\nclip = "a"\nout = "b"\n{keys}')
    options, directory = parse_arguments(shot.commands[0])[1], batch_path.parent
    assert options["garbage"] == [("bear", directory / "g")]
    assert options["holdout"] == [("bear", directory / "h"), ("cub", directory / "i")]


def test_lock_keys_and_negative_frames_are_converted(batch_path):
    keys = 'mask = [-8, "m.png"]\nframes = "-8--3"\nlock = -4\nunlock = "-8..-7,2"'
    keys += "\noverwrite = true\nretrack = true"
    (shot,) = read_batch_text(batch_path, f'[[shot]]\nclip = "a"\nout = "b"\n{keys}')
    options = parse_arguments(shot.commands[0])[1]
    assert (options["mask"][0][0], options["frames"], options["lock"]) == (
        -8,
        range(-8, -2),
        [[range(-4, -3)]],
    )
    assert options["unlock"] == [[range(-8, -6), range(2, 3)]]
    assert options["overwrite"] and options["retrack"]
