import os
import signal
import socket
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster

import evolith
from evolith.modular.checkpoint import Checkpoint
from support.logs import generate_sensor_table

OPTIONS = {"target": "flow", "ignore": ["loss"], "max_instructions": 300, "effort": 0.25}


def test_cluster_result_is_unchanged_by_a_lost_worker(tmp_path, monkeypatch):
    evolith.evolve(generate_sensor_table(200), **OPTIONS, workers=1, output=tmp_path / "local.json")
    save, killed_pids = Checkpoint.save, []
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:

        def save_and_kill(self, state):
            save(self, state)
            if state.epoch == state.plan.epoch_count // 2:
                killed_pids.append(cluster.workers[0].pid)
                os.kill(killed_pids[0], signal.SIGKILL)

        monkeypatch.setattr(Checkpoint, "save", save_and_kill)
        evolith.evolve(
            generate_sensor_table(200),
            **OPTIONS,
            scheduler=cluster.scheduler_address,
            output=tmp_path / "dask.json",
        )
        assert killed_pids
        assert cluster.scheduler.n_tasks > 4
    assert (tmp_path / "dask.json").read_bytes() == (tmp_path / "local.json").read_bytes()


@pytest.mark.parametrize("lost_process", ["worker", "scheduler"])
def test_lost_cluster_raises_and_saves_the_best_model(lost_process, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    arguments = {
        "scheduler": f"--host 127.0.0.1 --port {port} --no-dashboard --dashboard-address 127.0.0.1:0",
        "worker": f"{address} --host 127.0.0.1 --no-nanny --nthreads 1 --no-dashboard",
    }
    processes = {
        name: subprocess.Popen([sys.executable, "-m", "dask", name, *text.split()], cwd=tmp_path)
        for name, text in arguments.items()
    }
    save = Checkpoint.save

    def save_and_kill(self, state):
        save(self, state)
        processes[lost_process].kill()

    monkeypatch.setattr(Checkpoint, "save", save_and_kill)
    monkeypatch.setattr("evolith.cluster._UNHEALTHY_TIMEOUT_SECONDS", 2)
    try:
        Client(address, timeout=120).close()
        with pytest.raises(evolith.EvolithError, match=r"scheduler.*m\.json.*resume") as raised:
            evolith.evolve(
                generate_sensor_table(200), **OPTIONS, scheduler=address, output=tmp_path / "m.json"
            )
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
    assert evolith.load(tmp_path / "m.json") == raised.value.model
    assert (tmp_path / "m.json.checkpoint").exists()


def test_invalid_scheduler_address_raises_input_error():
    with pytest.raises(evolith.InputError, match="Dask scheduler"):
        evolith.evolve(generate_sensor_table(50), **OPTIONS, scheduler="carrier-pigeon://127.0.0.1:1")
