import json
import os
import signal

import numpy as np
import pytest

import blobgraph
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.experiments import Position, ResumeRules, newest_snapshot, read_snapshot
from blobgraph.io import read_weights, write_weights
from tests.experiments.toy import Toy, train_toy
from tests.ranks.support import bits, needs_experiments

pytestmark = needs_experiments


def records(folder):
    return [json.loads(line) for line in (folder / "statistics.jsonl").read_text().splitlines()]


class Signalled(Toy):
    def __init__(self, number, **options):
        super().__init__(**options)
        self.number = number

    def compute(self, position):
        if position.step == 6:
            os.kill(os.getpid(), self.number)
        return super().compute(position)


def test_a_run_learns_and_leaves_its_files(tmp_path):
    last = train_toy(tmp_path)
    assert last == newest_snapshot(tmp_path) == tmp_path / "final.safetensors"
    assert read_snapshot(last).position == Position(12, 96)
    assert read_weights(tmp_path / "step10.safetensors")["hidden_w"].shape == (16, 6)
    log = (tmp_path / "train.log").read_text()
    assert log.startswith(f"blobgraph {blobgraph.__version__}\nRATE: 0.2\n")
    assert "step 8/12  loss" in log
    first, _, final = records(tmp_path)
    assert set(final) == {"iter", "time", "eta", "mem", "loss", "lr"}
    assert final["loss"] < first["loss"] / 1.5
    (events,) = tmp_path.glob("events.out.tfevents.*")
    assert events.read_bytes().count(b"grad/all") == 3


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_writes_a_snapshot_from_which_the_same_bits_follow(tmp_path, number, ending):
    handler = signal.getsignal(number)
    with pytest.raises(ending):
        train_toy(tmp_path, Signalled(number, dropout=True))
    assert signal.getsignal(number) is handler
    assert read_snapshot(newest_snapshot(tmp_path)).position.step == 7
    resumed, unbroken = (train_toy(tmp_path / name, Toy(dropout=True)) for name in ("", "new"))
    assert bits(resumed) == bits(unbroken)


def test_a_bad_step_stops_with_the_last_good_snapshot(tmp_path):
    with pytest.raises(Error, match=r"Step 9 went wrong \(loss nan\).*step5"):
        train_toy(tmp_path, Toy(bad_samples=[65]))
    assert "Training failed: Step 9" in (tmp_path / "train.log").read_text()
    assert bits(train_toy(tmp_path)) == bits(train_toy(tmp_path / "unbroken"))
    assert [record["iter"] for record in records(tmp_path)] == [4, 8, 12]


def test_a_skipped_step_changes_nothing(tmp_path):
    last = train_toy(tmp_path, Toy(steps=6, bad_samples=[41]), skips_bad_steps=True)
    assert read_snapshot(last).position.step == 6
    assert bits(last) == bits(tmp_path / "step5.safetensors")


def test_parameters_that_are_not_finite_are_never_saved(tmp_path):
    class Overflowing(Toy):
        def state(self):
            return {"w": np.array([np.inf])}

    with pytest.raises(Error, match='"w" holds NaN or infinity'):
        train_toy(tmp_path, Overflowing())
    assert newest_snapshot(tmp_path) is None


def test_a_finished_run_does_nothing_and_a_longer_one_goes_on(tmp_path):
    last = train_toy(tmp_path, Toy(steps=3))
    again = Toy(steps=3)
    assert train_toy(tmp_path, again) == last
    assert again.loader is None
    longer = train_toy(tmp_path, settings="RATE: 0.2\nSTEPS: 12\n")
    assert bits(longer) == bits(train_toy(tmp_path / "unbroken"))
    assert "STEPS was not set, and is now 12" in (tmp_path / "train.log").read_text()


def test_the_newest_snapshot_is_the_last_written_and_whole(tmp_path):
    train_toy(tmp_path, Toy(steps=10))
    again = train_toy(tmp_path, Toy(steps=7), resume=tmp_path / "step5.safetensors")
    write_weights({"w": np.ones(2)}, tmp_path / "weights.safetensors")
    assert newest_snapshot(tmp_path) == again
    again.write_bytes(again.read_bytes()[:-5])
    with pytest.warns(BlobgraphWarning, match="final.safetensors.* damaged"):
        assert newest_snapshot(tmp_path).name == "step10.safetensors"


def test_what_cannot_be_resumed_is_refused(tmp_path):
    last = train_toy(tmp_path, Toy(steps=1))
    with pytest.raises(Error, match="seed 5, not 6"):
        train_toy(tmp_path, seed=6)
    write_weights({"w": np.ones(2)}, tmp_path / "w.safetensors")
    with pytest.raises(Error, match="is no snapshot"):
        train_toy(tmp_path, resume=tmp_path / "w.safetensors")
    last.write_bytes(last.read_bytes().replace(b'format\\": 1', b'format\\": 2'))
    with pytest.raises(Error, match="has the format 2"):
        train_toy(tmp_path)


class Fed(Toy):
    def __init__(self, data, steps):
        super().__init__(steps)
        self.data = data

    def data_digest(self):
        return self.data


RULES = ResumeRules(["LOG.*"], ["RATE"], ["DATA"], defaults="NEW: 0")
FIRST = {"RATE": 1, "SIZE": 8, "DATA": "here", "LOG": {"EVERY": 5}}


def train_fed(folder, data="cats", steps=1, changes=None, **options):
    settings = json.dumps(FIRST | (changes or {}))
    return train_toy(folder, Fed(data, steps), settings=settings, rules=RULES, **options)


@pytest.mark.parametrize(
    ("data", "steps", "changes", "complaint"),
    [
        ("cars", 1, {}, r"which has ended \(it was trained on other data"),
        ("cars", 2, {}, "other data"),
        ("cats", 1, {"RATE": 2}, r"which has ended \(RATE was 1, and is now 2"),
        ("cats", 2, {"SIZE": 9}, "SIZE was 8, and is now 9"),
        ("cats", 2, {"NEW": 1}, "NEW was 0, and is now 1"),
    ],
)
def test_another_run_s_snapshot_is_refused(tmp_path, data, steps, changes, complaint):
    before = (last := train_fed(tmp_path)).read_bytes()
    with pytest.raises(Error, match=complaint):
        train_fed(tmp_path, data, steps, changes)
    assert last.read_bytes() == before


def test_what_may_change_on_resuming(tmp_path):
    last = train_fed(tmp_path)
    assert train_fed(tmp_path, changes={"DATA": "moved", "LOG": {"EVERY": 1}, "NEW": 0}) == last
    assert read_snapshot(train_fed(tmp_path, steps=2, changes={"RATE": 2})).position.step == 2
    with pytest.raises(Error, match="other data"):
        train_fed(tmp_path / "new", "cars", 2, {"RATE": 2}, resume=last)
    named = read_snapshot(train_fed(tmp_path / "new", "cars", 3, {"SIZE": 9}, resume=last))
    assert (named.position.step, named.data) == (3, "cars")


def test_a_snapshot_without_a_digest_resumes(tmp_path):
    last = train_fed(tmp_path)
    facts = {"format": 1, "serial": 1, "step": 1, "sample": 8, "seed": 5}
    metadata = {"blobgraph.snapshot": json.dumps(facts | {"settings": json.dumps(FIRST)})}
    write_weights(read_weights(last), last, metadata)
    assert train_fed(tmp_path) == last
    with pytest.raises(Error, match="DATA was 'here'"):
        train_fed(tmp_path, changes={"DATA": "there"})
    resumed = train_fed(tmp_path, steps=3, changes={"DATA": "there"})
    assert bits(resumed) == bits(train_fed(tmp_path / "unbroken", steps=3))


def test_a_run_that_only_skips_steps_fails(tmp_path):
    toy = Toy(steps=200, batch_size=1, bad_samples=[*range(50), *range(51, 200)])
    toy.snapshot_name = lambda position: None
    with pytest.raises(Error, match=r"Step 151 went wrong.*the 99 before it"):
        train_toy(tmp_path, toy, skips_bad_steps=True)
