"""A real one-node Slurm, in a network namespace of its own. Its jobs have no network."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.data import until

NEEDS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey", "unshare", "nsenter", "ip")

_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=3
ReturnToService=2
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:2
PartitionName=main Nodes={host} Default=YES State=UP
"""
# Slurm schedules these as GPUs. They are not, so torch falls back on the CPU.
_GRES = "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"
_DAEMONS = """
ip link set lo up && ip address add 127.0.0.2/8 dev lo && mungekey -c -k munge.key || exit
munged -F -f --key-file=$PWD/munge.key --socket=$PWD/munge.socket --pid-file=$PWD/munge.pid \
  --seed-file=$PWD/munge.seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D & slurmd -D & touch started; wait
"""


@contextmanager
def one_node_slurm():
    """Yields the prefix that runs a command on the cluster."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "slurm.conf").write_text(
            _CONF.format(host=socket.gethostname().split(".")[0], home=home)
        )
        (home / "gres.conf").write_text(_GRES)
        setting = ["env", f"SLURM_CONF={home}/slurm.conf"]
        daemons = psutil.Popen(
            [*setting, "unshare", "--net", "sh", "-c", _DAEMONS],
            cwd=home,
            stderr=subprocess.DEVNULL,
        )
        prefix = ["nsenter", f"--net=/proc/{daemons.pid}/ns/net", *setting]
        try:
            until((home / "started").exists, 30)
            until(
                lambda: (
                    "idle"
                    in subprocess.run([*prefix, "sinfo"], capture_output=True, text=True).stdout
                ),
                60,
            )
            try:
                yield prefix
            finally:
                subprocess.run([*prefix, "scancel", "--user", str(os.getuid())])
                until(lambda: not subprocess.check_output([*prefix, "squeue", "-h"]), 60)
        finally:
            for process in [*daemons.children(recursive=True), daemons]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            daemons.wait()
