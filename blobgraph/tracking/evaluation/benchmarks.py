"""Running a tracker over a benchmark, and scoring the files that this leaves."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from blobgraph.errors import import_extra, require
from blobgraph.files import PathLike, atomic_write, naming
from blobgraph.tracking.data.regions import read_regions, write_regions
from blobgraph.tracking.data.videos import Video, check_names
from blobgraph.tracking.evaluation.measures import FAILED, SKIPPED, STARTED, Run, Scores
from blobgraph.tracking.evaluation.protocols import Protocol, find_protocol
from blobgraph.tracking.tracker import Tracker


class Evaluation(NamedTuple):
    overall: Scores
    videos: dict[str, Scores]

    def __str__(self) -> str:
        rows = [["video", *self.overall.values]]
        for name, scores in (*self.videos.items(), ("all", self.overall)):
            rows.append([name, *map(_figure, scores.values.values())])
        first, *widths = (max(map(len, column)) for column in zip(*rows))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
        )


def _figure(value: float) -> str:
    return str(value) if isinstance(value, int) else "-" if math.isnan(value) else f"{value:.3f}"


def run_benchmark(
    tracker: Tracker,
    videos: Sequence[Video],
    folder: PathLike,
    protocol: str = "otb",
    progress: Callable[[str], object] = lambda line: None,
) -> None:
    """Track each video, and write its results as the benchmark's own tools read them."""
    rules, results = find_protocol(protocol), Path(folder)
    for video in videos:
        video.first_box()
        if len(video.truth) > 1 or rules.restarts:  # a test set keeps its other labels secret
            video.check_fully_labelled()
        require(
            video.truth_path is None
            or video.truth_path.resolve() != rules.results_of(video, results).resolve(),
            f'The results would replace the labels "{video.truth_path}". Choose another folder.',
        )
    check_names(videos)
    with naming("make the folder", results):
        results.mkdir(parents=True, exist_ok=True)
    for number, video in enumerate(videos, 1):
        regions, seconds = rules.follow(tracker, video)
        write_regions(regions, rules.results_of(video, results))
        if rules.times_pattern:
            write_regions(zip(seconds), results / rules.times_pattern.format(video.name))
        speed = len(seconds) / sum(seconds)
        progress(
            f"{number}/{len(videos)} {video.name}: {len(regions)} frames, {speed:.1f} a second"
        )


def evaluate(videos: Sequence[Video], folder: PathLike, protocol: str = "otb") -> Evaluation:
    """Score the results in a folder, which `run_benchmark` or another tracker has written."""
    rules = find_protocol(protocol)
    require(videos, "There is no video to score.")
    check_names(videos)
    runs = {video.name: _read_run(video, Path(folder), rules) for video in videos}
    each = {name: rules.score([run]) for name, run in runs.items()}
    return Evaluation(rules.score(list(runs.values())), each)


def _read_run(video: Video, folder: Path, rules: Protocol) -> Run:
    video.check_fully_labelled()
    path = rules.results_of(video, folder)
    found = read_regions(path, (1, 4, 8) if rules.restarts else (4, 8))
    require(
        len(found) == len(video.truth),
        f'"{path}" has {len(found)} boxes, but {video.name} has {len(video.truth)} frames.',
    )
    if rules.restarts:
        marks = {tuple(region) for region in found if len(region) == 1}
        require(
            found[0] == STARTED and marks <= {SKIPPED, STARTED, FAILED},
            f'"{path}" is no run with restarts, which begins with 1 and has the marks 0, 1 and 2.',
        )
    return Run(found, video.truth, video.frame_size(), video.visibility(rules.flag_files))


def _as_label(name: str) -> str:
    """The name made safe for Matplotlib, which takes $ for a formula and needs valid UTF-8."""
    return name.encode(errors="replace").decode().replace("$", r"\$")


def write_plots(evaluations: Mapping[str, Evaluation], folder: PathLike) -> list[Path]:
    """A PNG file for each kind of curve, with a line for each of these named trackers."""
    figures, paths = import_extra("matplotlib.figure", "tracking", "Plotting"), []
    overall = {tracker: evaluation.overall for tracker, evaluation in evaluations.items()}
    for measure, sample in next(iter(overall.values())).curves.items():
        axes = figures.Figure(figsize=(6, 4.5), layout="tight").subplots()
        ranked = sorted(overall.items(), key=lambda entry: -entry[1].values[measure])
        lines = [axes.plot(s.curves[measure].x, s.curves[measure].y)[0] for _, s in ranked]
        labels = [f"[{_figure(s.values[measure])}] {_as_label(name)}" for name, s in ranked]
        axes.set(xlabel=sample.x_label, ylabel=sample.y_label, ylim=(0, 1.01))
        axes.set_title(measure.replace("_", " "))
        axes.legend(lines, labels)
        axes.grid(alpha=0.4)
        axes.figure.savefig(picture := io.BytesIO(), format="png", dpi=120)
        paths.append(Path(folder, f"{measure}.png"))
        with naming("write the plot", paths[-1]):
            paths[-1].parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(paths[-1]) as file:
                file.write(picture.getvalue())
    return paths
