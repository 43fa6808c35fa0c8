"""A checkpoint serves only the run that wrote it, and any other file is left alone."""

import io
import json
import pickle
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from click.testing import CliRunner

import equilib
from equilib.cli import main
from equilib.longrun import checkpoint
from long_runs import as_json


def solve(project, game=None, **options):
    return equilib.solve(game or project.load(), **{"samples": 200, "checkpoint": project.checkpoint} | options)


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def check_refused(project, cause, run):
    content = project.checkpoint.read_bytes()
    with pytest.raises(equilib.ScenarioError, match=cause):
        run()
    assert project.checkpoint.read_bytes() == content


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("scenario", "lower = 0", "lower = 0.1", r"\[players\]"),
        ("scenario", "starts = 1", "starts = 2", "option starts"),
        ("costs", "2", "3", "costs.csv"),
        ("fuel", "0.59", "0.6", "fuel.csv"),
        ("plugin", "2 * u", "3 * u", "metered.py"),
    ],
)
def test_a_changed_file(project, file, old, new, cause):
    solve(project)
    edit(getattr(project, file), old, new)
    check_refused(project, cause, lambda: solve(project))


def test_a_changed_command(project):
    solve(project)
    game = project.load()
    check_refused(project, r"\[parameters\]", lambda: solve(project, project.load(slope=0.6)))
    for name, value in {"seed": 1, "samples": 300, "method": "saa", "sampler": "sobol", "batch": 2}.items():
        check_refused(project, f"option {name}", lambda name=name, value=value: solve(project, game, **{name: value}))
    check_refused(project, "command", lambda: equilib.study(game, samples=200, checkpoint=project.checkpoint))


def test_a_changed_grid(project):
    def sweep(*values):
        return equilib.sweep(project.load(), {"slope": list(values)}, samples=200, checkpoint=project.checkpoint)

    sweep(0.5)
    check_refused(project, "vary", lambda: sweep(0.6))


def test_changed_objects_in_python(project):
    @dataclass
    class Shifted:
        mean: float

        def sample(self, rng, shape):
            return rng.normal(self.mean, size=shape)

    def game(mean=1.0, weight=1.0):
        players = {"x": equilib.Player(loss="sum(w) * (x - z)**2")}
        return equilib.Game(parameters={"w": np.array([weight, 2])}, noise={"z": Shifted(mean)}, players=players)

    assert as_json(solve(project, game())) == as_json(solve(project, game()))
    check_refused(project, r"\[noise\]", lambda: solve(project, game(mean=2.0)))
    check_refused(project, r"\[parameters\]", lambda: solve(project, game(weight=2.0)))


def test_comments_threads_and_folders_may_change(project, tmp_path_factory):
    first = solve(project, threads=1)
    edit(project.scenario, "[noise]", "# random\n[noise]")
    moved = shutil.copytree(project.checkpoint.parent, tmp_path_factory.mktemp("moved") / "copy")
    game = replace(project.load(), file=moved / "game" / "game.toml", plugins=[moved / "metered.py"])
    assert as_json(solve(project, game, threads=3, checkpoint=str(moved / "run.npz"))) == as_json(first)


def test_damaged_and_foreign_files(project):
    game = project.load()
    solve(project, game)
    good = project.checkpoint.read_bytes()
    with np.load(project.checkpoint) as archive:
        number = good.index(archive[archive.files[0]].tobytes())
    np.savez(other := io.BytesIO(), a=np.zeros(3))
    np.save(array := io.BytesIO(), np.zeros(3))
    flipped = good[:number] + bytes([good[number] ^ 1]) + good[number + 1 :]
    for content in (good[:-40], flipped, b"my notes", pickle.dumps({"format": 1}), other.getvalue(), array.getvalue()):
        project.checkpoint.write_bytes(content)
        check_refused(project, "damaged, or is not a checkpoint", lambda: solve(project, game))


def test_a_later_format(project):
    header = np.frombuffer(json.dumps({"format": 2}).encode(), np.uint8)
    np.savez(project.checkpoint, **{"equilib-checkpoint": header})
    check_refused(project, "later version", lambda: solve(project))


def test_paths_that_cannot_serve(project):
    for path, cause in {project.meter: "folder", project.meter / "no" / "run.npz": "missing", True: "path"}.items():
        with pytest.raises(equilib.ScenarioError, match=f"checkpoint: .*{cause}"):
            solve(project, checkpoint=path)


def test_the_output_cannot_be_the_checkpoint(project):
    flags = ["solve", project.scenario, "--checkpoint", project.checkpoint, "--output", project.checkpoint]
    outcome = CliRunner().invoke(main, list(map(str, flags)))
    assert outcome.exit_code == 2
    assert "also given to --checkpoint" in outcome.stderr


@pytest.mark.parametrize("key", ["checkpoint", "scheduler"])
def test_a_scenario_cannot_ask_for_either(project, key):
    edit(project.scenario, "starts = 1", f'{key} = ""')
    with pytest.raises(equilib.ScenarioError, match=f"solver.{key}"):
        project.load()


def test_a_full_disk_does_not_end_the_run(project, monkeypatch):
    def full(path, content):
        raise equilib.ScenarioError("No space left on device.")

    monkeypatch.setattr(checkpoint, "write_atomically", full)
    with pytest.warns(RuntimeWarning, match="No space left"):
        assert solve(project).status == "ok"
