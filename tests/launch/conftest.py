"""A real Slurm of two nodes, in a network namespace that has only loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=6821 CPUs=1
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=6822 CPUs=1
PartitionName=usual Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


class Slurm:
    def __init__(self, folder):
        self.folder, self._daemons = folder, []
        config = folder / "slurm.conf"
        config.write_text(CONFIG.format(folder=folder, host=socket.gethostname().partition(".")[0]))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self._variables = os.environ | {"SLURM_CONF": str(config), "PATH": path}
        # Without a second address, glibc resolves none for Slurm.
        script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up"
        script += " && exec slurmctld -D >/dev/null 2>&1"
        first = self._start("unshare", "--net", "sh", "-c", script, stdout=subprocess.PIPE)
        if not first.stdout.readline():
            pytest.skip("no network namespace can be made")
        self._inside = "nsenter", f"--target={first.pid}", "--net"
        for node in ("one", "two"):
            self._start(*self._inside, "slurmd", "-D", "-N", node, stderr=subprocess.DEVNULL)

    def __call__(self, *words, **variables):
        command, variables = [*self._inside, *map(str, words)], self._variables | variables
        done = subprocess.run(
            command, env=variables, cwd=self.folder, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def states(self, job):
        return set(self("squeue", "--noheader", "--states=all", f"--jobs={job}", "-o%T").split())

    def wait(self, job):
        """The states in which a job's tasks end."""
        deadline = time.monotonic() + 300
        while (states := self.states(job)) & {"PENDING", "RUNNING", "COMPLETING"}:
            assert time.monotonic() < deadline, states
            time.sleep(0.2)
        return states

    def close(self):
        try:
            self("scancel", "--user=root")
        finally:
            for daemon in reversed(self._daemons):
                daemon.terminate()
                daemon.communicate()

    def _start(self, *words, **options):
        self._daemons.append(subprocess.Popen(words, env=self._variables, **options))
        return self._daemons[-1]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    tools = "slurmctld", "slurmd", "sbatch", "unshare", "nsenter", "ip"
    if not all(map(shutil.which, tools)) or os.geteuid() != 0:
        pytest.skip("needs Slurm, iproute2 and root")
    cluster = Slurm(tmp_path_factory.mktemp("slurm"))
    yield cluster
    cluster.close()
