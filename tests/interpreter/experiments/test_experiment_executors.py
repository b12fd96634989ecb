"""One process, several, and a Dask cluster that is started here, all give the same files."""

import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import doo
from doo.interpreter.experiments import executors, jobs
from doo.interpreter.experiments.jobs import build_jobs, run_job
from doo.interpreter.experiments.settings_reader import read_experiment

EXPERIMENT = """\
domain = "mine.doo"
runs = 6
episodes = 6
tests = 2
test = "small(2)"

[[agent]]
name = "deictic"

[[agent]]
name = "propositional"
representation = "propositional"
"""


def read_files(out):
    return {file.relative_to(out): file.read_bytes() for file in out.rglob("*.*")}


@pytest.fixture(scope="module")
def experiment_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("home")
    (directory / "mine.toml").write_text(EXPERIMENT)
    (directory / "mine.doo").write_text('import "part.doo"\n')
    (directory / "part.doo").write_text('import "taxi.doo"\n')
    doo.experiment(directory / "mine.toml", out=directory / "one", jobs=1, figures=False)
    return directory


def test_a_process_pool_matches_serial_results_without_a_main_guard(experiment_directory):
    script = "import doo\nprint('once')\ndoo.experiment('mine', out='many', jobs=2, figures=False)"
    (experiment_directory / "script.py").write_text(script)
    completed = subprocess.run(
        [sys.executable, "script.py"], cwd=experiment_directory, capture_output=True, text=True
    )
    assert (completed.stdout, completed.stderr) == ("once\n", "")
    assert read_files(experiment_directory / "many") == read_files(experiment_directory / "one")


def test_closing_ends_busy_workers():
    before = set(multiprocessing.active_children())
    finished = executors.LocalProcessExecutor(2).run_jobs(time.sleep, [0, 1000, 1000])
    assert next(finished) == (0, None)
    finished.close()
    assert set(multiprocessing.active_children()) <= before


def test_a_killed_local_worker_is_reported():
    with pytest.raises(doo.DooError, match="a worker was killed"):
        list(executors.LocalProcessExecutor(2).run_jobs(os._exit, [9]))


def test_a_worker_with_another_engine_digest_rejects_the_job(experiment_directory):
    with pytest.raises(doo.DooError, match="another version of doo"):
        run_job(
            build_jobs(read_experiment(experiment_directory / "mine.toml"))[0]._replace(
                engine="other"
            )
        )


@pytest.mark.parametrize("name", ["dsl/syntax/parser.py", "interpreter/experiments/protocol.py"])
def test_the_engine_digest_follows_the_sources(monkeypatch, name):
    expected, read_text = jobs.compute_engine_digest(), Path.read_text
    assert jobs.compute_engine_digest.__wrapped__() == expected

    def read_edited_text(path, **options):
        return read_text(path, **options) + "#" * path.match(name)

    monkeypatch.setattr(Path, "read_text", read_edited_text)
    assert jobs.compute_engine_digest.__wrapped__() != expected


@pytest.mark.parametrize("process_count", [1, 2])
def test_sigterm_exits_cleanly_and_keeps_finished_runs(
    experiment_directory, tmp_path, process_count
):
    options = ["--out", tmp_path, "--runs", "5000", "--jobs", str(process_count)]
    command = [
        sys.executable,
        "-m",
        "doo",
        "experiment",
        experiment_directory / "mine.toml",
        *options,
    ]
    with subprocess.Popen(
        command, cwd=experiment_directory, stderr=subprocess.PIPE, text=True
    ) as process:
        while not (tmp_path / "runs/agent1-run1.json").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.terminate()
        stderr = process.communicate(timeout=60)[1]  # returns once the workers have exited too
    assert process.returncode == -signal.SIGTERM
    assert "Traceback" not in stderr and "leaked" not in stderr
    assert not list(tmp_path.rglob("*.part"))
    first_run = Path("runs/agent1-run1.json")
    assert read_files(tmp_path)[first_run] == read_files(experiment_directory / "one")[first_run]


def test_a_cluster_reports_missing_workers_and_the_errors_of_jobs(monkeypatch, tmp_path):
    import distributed

    monkeypatch.setattr(executors, "WORKER_POLL_SECONDS", 0.05)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", **options
    ) as cluster:
        warnings = []

        def start_worker(record):
            warnings.append(record.getMessage())
            cluster.scale(1)

        monkeypatch.setattr(logging.getLogger("doo"), "filters", [start_worker])
        executor = executors.DaskExecutor(cluster.scheduler_address)
        assert list(executor.run_jobs(abs, [-1])) == [(-1, 1)]
        assert len(warnings) == 1 and "has no workers" in warnings[0]
        for function, argument, expected in [
            (os.stat, tmp_path / "absent", "worker with FileNotFoundError: .*absent"),
            (__import__, "absent", "worker with ModuleNotFoundError: No module named 'absent'"),
            (int, "x", "worker with ValueError: invalid literal"),
            (doo.load, "absent.doo", "^there is no file absent.doo"),
        ]:
            with pytest.raises(doo.DooError, match=expected):
                list(executor.run_jobs(function, [argument]))


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(executors, "find_spec", lambda _: None)
    with pytest.raises(doo.DooError, match="`cluster` extra"):
        executors.build_executor(None, "ADDRESS")


def test_a_cluster_matches_serial_results_without_sources_and_with_a_killed_worker(
    experiment_directory, tmp_path
):
    import distributed

    with ExitStack() as stack:

        def start_process(component, *arguments):
            local_options = [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            command = [
                sys.executable,
                "-m",
                f"distributed.cli.dask_{component}",
                *local_options,
                *arguments,
            ]
            process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler_file = tmp_path / "scheduler.json"
        scheduler = start_process("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(scheduler_file.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        options = ["--no-nanny", "--nthreads", "2", "--local-directory", tmp_path]
        workers = {
            name: start_process("worker", address, "--name", name, *options) for name in "ab"
        }
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        names = {
            worker_address: worker_info["name"]
            for worker_address, worker_info in client.scheduler_info()["workers"].items()
        }

        for name in ("mine.toml", "mine.doo", "part.doo"):
            (tmp_path / name).write_bytes((experiment_directory / name).read_bytes())
        killed = []

        def delete_sources_and_kill_worker(completed, total):
            for file in tmp_path.glob("*.doo"):
                file.unlink()
            busy = [
                worker_address for worker_address, tasks in client.processing().items() if tasks
            ]
            if completed and busy and not killed:
                killed.append(completed)
                workers[names[busy[0]]].kill()

        out = Path(tmp_path, "out")
        doo.experiment(
            tmp_path / "mine.toml",
            out=out,
            scheduler=address,
            figures=False,
            progress=delete_sources_and_kill_worker,
        )
        assert killed and killed[0] < 12
        assert len(client.scheduler_info()["workers"]) == 1
        client.close()

        with pytest.raises(doo.DooError, match="is gone; finished runs are kept"):
            doo.experiment(
                experiment_directory / "mine.toml",
                out=tmp_path / "lost",
                runs=50,
                scheduler=address,
                progress=lambda completed, _: completed and scheduler.kill(),
            )
    assert read_files(out) == read_files(experiment_directory / "one")
