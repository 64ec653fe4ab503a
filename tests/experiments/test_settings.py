from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.errors import BlobgraphWarning, Error, require
from blobgraph.experiments.settings import fixed, load_settings, other_sections, settings_text


@dataclass(frozen=True)
class Source:
    root: str = ""
    count: int = -1


@dataclass(frozen=True)
class Data:
    share: float = 0.2
    sources: Mapping[str, Source] = other_sections({"COCO": Source("coco", 5)})


@dataclass(frozen=True)
class Train:
    obsolete_keys: ClassVar = ("DROPOUT",)
    batch_size: int = 2
    rate: float = 0.1
    end_rate: float | None = None
    scales: tuple[int, ...] = (600,)
    layers: tuple[str, ...] = ()
    policy: Literal["step", "Cosine"] = "step"
    flip: bool = True
    group_norm: bool = fixed(False)
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self):
        require(self.batch_size > 0, "TRAIN.BATCH_SIZE must be positive.")


@dataclass(frozen=True)
class Settings:
    name: str = "x"
    train: Train = Train()
    data: Data = Data()


TEXT = """\
NAME: "007"
TRAIN:
  RATE: 1e-4  # YAML reads this as text
  SCALES: (640, 800)

  KWARGS:
    steps: [1, 2]
DATA:
  COCO:
    ROOT: elsewhere
  Mine:
    COUNT: 3
"""
EXPECTED = Settings(
    "007",
    Train(rate=1e-4, scales=(640, 800), kwargs={"steps": [1, 2]}),
    Data(sources={"COCO": Source("elsewhere", 5), "Mine": Source(count=3)}),
)


@pytest.fixture
def load(tmp_path):
    def load(content, *overrides):
        path = tmp_path / "config.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(Settings, path, overrides)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\t\n"),
        TEXT.replace("TRAIN", "train").replace("RATE", "Rate").replace("COCO", "coco"),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(load, saved):
    assert load(saved) == EXPECTED


def test_the_text_of_settings_reads_back(load):
    assert load(settings_text(EXPECTED)) == EXPECTED


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("batch_size", "1e3", 1000),
        ("rate", "3", 3.0),
        ("end_rate", "None", None),
        ("scales", "500", (500,)),
        ("scales", "[1, 2]", (1, 2)),
        ("layers", "[layer2, layer3]", ("layer2", "layer3")),
        ("layers", "a/b.json", ("a/b.json",)),
        ("layers", "()", ()),
        ("policy", "COSINE", "Cosine"),
        ("flip", "false", False),
    ],
)
def test_overrides_win_and_take_the_field_s_type(load, key, text, value):
    found = getattr(load(TEXT, f"TRAIN.{key.upper()}", text).train, key)
    assert (found, type(found)) == (value, type(value))


def test_a_section_among_the_overrides_keeps_the_file_s_other_keys(load):
    assert load(TEXT, "DATA", {"COCO": {"COUNT": 1}}).data.sources == {
        "COCO": Source("elsewhere", 1),
        "Mine": Source(count=3),
    }


def test_an_override_joins_free_arguments(load):
    assert load(TEXT, "train.kwargs.mult", "0.5").train.kwargs == {"steps": [1, 2], "mult": 0.5}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("TRAIN:\n  BATCHSIZE: 1", r'no setting TRAIN.BATCHSIZE. Did you mean "BATCH_SIZE"'),
        ("DATA:\n  SHAER: 1", r'no setting DATA.SHAER. Did you mean "SHARE"'),
        ("TRAIN:\n  BATCH_SIZE: 1.5", "TRAIN.BATCH_SIZE must be"),
        ("TRAIN:\n  BATCH_SIZE: 1:30", "TRAIN.BATCH_SIZE must be"),
        ("TRAIN:\n  FLIP: !!bool maybe", "TRAIN.FLIP must be"),
        ("TRAIN:\n  BATCH_SIZE: true", "TRAIN.BATCH_SIZE must be"),
        ("TRAIN:\n  BATCH_SIZE: 0", "must be positive"),
        ("TRAIN:\n  RATE: .nan", "TRAIN.RATE must be"),
        ("TRAIN:\n  POLICY: log", "step.*Cosine"),
        ("TRAIN:\n  GROUP_NORM: True", "TRAIN.GROUP_NORM True is not implemented"),
        ("TRAIN: 3", "TRAIN is a section"),
        ("TRAIN:\n\tRATE: 1", "Line 2 has a tab"),
        ("NAME: !!python/object/apply:print [1]", "Line 1 is not plain YAML"),
        ("TRAIN:\n  RATE:\xa01\n  FLIP: no", "Line 2 has a no-break space"),
        ("NAME: &loop [*loop]", "nested"),
        ("NAME: " + "[" * 5000, "nested"),
        ("", "empty"),
        ("<html>oh</html>", "web page"),
        (b"NAME: caf\xe9", "Line 1 is not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_mistakes_are_named_with_their_file(load, content, complaint):
    with pytest.raises(Error, match=complaint) as caught:
        load(content)
    assert "config.yaml" in str(caught.value)


def test_aliases_cannot_multiply_without_bound(load):
    lines = ["A0: &a0 [0]"] + [f"A{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]" for n in range(12)]
    with pytest.raises(Error, match="may hold"):
        load("\n".join(lines))


def test_an_override_needs_a_value(load):
    with pytest.raises(Error, match="pairs"):
        load(TEXT, "TRAIN.RATE")


def test_an_obsolete_key_warns(load):
    with pytest.warns(BlobgraphWarning, match="TRAIN.DROPOUT"):
        assert load("TRAIN:\n  DROPOUT: 1") == Settings()


LINES = {
    "TRAIN": ["RATE: 0.5", "FLIP: no", "KWARGS: {a: 1}", "KWARGS: {b: 2}", "RATE: 0.5", ""],
    "DATA": ["COCO: {COUNT: 1}", "coco: {ROOT: here}"],
}


@given(
    st.permutations([(section, line) for section in LINES for line in LINES[section]]),
    st.lists(st.sampled_from([str.upper, str.lower]), min_size=8, max_size=8),
)
def test_a_section_may_come_in_any_number_of_pieces(load, pieces, cases):
    text = "".join(f"{case(name)}:\n  {line}\n" for (name, line), case in zip(pieces, cases))
    train = Train(rate=0.25, flip=False, kwargs={"a": 1, "b": 2})
    want = Settings(train=train, data=Data(sources={"COCO": Source("here", 1)}))
    assert load(text, "TRAIN.RATE", 0.25) == want


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("NAME: y\nNAME: x", "NAME is 'y' on line 1, but 'x' on line 2"),
        ("TRAIN:\n  RATE: 1\n  rate: 2", "rate is 1 on line 2, but 2 on line 3"),
        ("TRAIN:\n  RATE: 1\nNAME: x\ntrain:\n  RATE: 2", "RATE is 1 on line 2, but 2 on line 5"),
        ("TRAIN: {RATE: 1}\nTRAIN: 3", "but 3 on line 2"),
    ],
)
def test_a_key_with_two_values_is_refused(load, content, complaint):
    with pytest.raises(Error, match=complaint):
        load(content)


def test_a_section_may_change_what_it_takes_from_an_anchor(load):
    text = "DATA:\n  A: &a {ROOT: a, COUNT: 1}\n  B: &b {count: 2, <<: *a}\n  C: *b\n"
    sources = load(text).data.sources
    assert [sources[name] for name in "ABC"] == [Source("a", 1), Source("a", 2), Source("a", 2)]


@pytest.mark.parametrize(
    "values", ["[" + "1," * 100_001 + "]", "(" + "1," * 100_001 + ")"], ids=len
)
def test_reading_stops_at_the_limit(load, values):
    with pytest.raises(Error, match="may hold"):  # and not the mistake that comes later
        load(f"TRAIN:\n  SCALES: {values}\nNAME: x\n]")
